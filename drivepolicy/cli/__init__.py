"""The command line: it parses, calls a function of `drivepolicy.api`, and prints."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from functools import partial

from drivepolicy.base.errors import InputError
from drivepolicy.cli.arguments import spell_as_options
from drivepolicy.cli.commands import COMMANDS, fit, fit_flag_for


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["fit"]:  # Lightning parses its options
        return _run("fit", partial(fit, words[1:]), fit_flag_for, resumes=False)
    options = _parser().parse_args(words)
    name, command = options.subcommand, COMMANDS[options.subcommand]
    resumes = name in ("convert", "generate", "demo") or (name == "drive" and options.out)
    return _run(name, partial(command.run, options), command.flag_for, bool(resumes))


def _parser() -> ArgumentParser:
    parser = ArgumentParser("drivepolicy", description="ACT and Diffusion Policy for driving.")
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        if name == "eval":  # in the order of use
            commands.add_parser("fit", help=(fit.__doc__ or "").rstrip("."))
        command.add_options(
            commands.add_parser(name, help=command.summary, description=f"{command.summary}.")
        )
    return parser


def _run(
    name: str, work: Callable[[], None], flag_for: Callable[[str], str | None], resumes: bool
) -> int:
    try:
        work()
    except (InputError, OSError) as error:
        print(f"drivepolicy {name}: {spell_as_options(str(error), flag_for)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        hint = "; the same command goes on from here" if resumes else ""
        print(f"\ninterrupted{hint}", file=sys.stderr)
        return 130
    return 0
