"""The command line. Each command is a module with `run`, imported only when it is called."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import remove_partials, sole_writer
from drivepolicy.cli.arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        with _claim_outputs(options):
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


def _claim_outputs(options: Namespace) -> AbstractContextManager[None]:
    """Clears away what a killed run left of them, and keeps other writers out of `--out DIR`."""
    outputs = {name: getattr(options, name, None) for name in ("out", "json", "plans_out", "file")}
    folder = None if options.command == "show" else outputs.pop("out")
    for file in filter(None, outputs.values()):
        remove_partials(file.resolve().parent, file.resolve().name)
    return sole_writer(folder) if folder else nullcontext()
