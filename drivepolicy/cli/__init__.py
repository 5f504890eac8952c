"""The command line. Each command is a module with `run`, imported only when it is called."""

import sys
from collections.abc import Sequence
from importlib import import_module

from drivepolicy.base.errors import InputError
from drivepolicy.cli.arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        import_module(f"drivepolicy.cli.{options.command}").run(options)
    except (InputError, OSError) as error:
        print(f"drivepolicy {options.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        resumes = options.command in ("convert", "generate", "demo") or (
            options.command == "drive" and options.out
        )
        print(
            f"\ninterrupted{'; the same command goes on from here' * bool(resumes)}",
            file=sys.stderr,
        )
        return 130
    return 0
