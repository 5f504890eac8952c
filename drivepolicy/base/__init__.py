"""Errors, file writing, seeds and parallel work: what every other package needs."""
