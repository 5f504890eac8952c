"""The functions that users call. Each command is one of them, with its options as keywords.

They import the rest of the package only when they run, so that `--help`, which is made from their
signatures and docstrings, answers at once.
"""
