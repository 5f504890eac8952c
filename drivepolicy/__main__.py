"""The `drivepolicy` program. Unlike `cli.main`, it has the interpreter to itself."""

import gc

from drivepolicy.cli import main


def run() -> int:
    # Importing torch and Lightning makes a million objects, which are never garbage.
    gc.set_threshold(20_000)
    return main()


if __name__ == "__main__":
    raise SystemExit(run())
