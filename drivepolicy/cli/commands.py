"""The commands. Each calls one function of `drivepolicy.api`, and prints what it returns."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from drivepolicy.api.closed_loop import drive
from drivepolicy.api.datasets import convert, generate
from drivepolicy.api.keywords import (
    Count,
    PathLikeOrText,
    checks_keywords,
    flag_of,
    keywords_of,
    output_file,
    output_folder,
)
from drivepolicy.api.open_loop import audit, evaluate, score
from drivepolicy.api.predict import predict
from drivepolicy.api.show import show
from drivepolicy.api.training import export
from drivepolicy.base.choices import TableFormat
from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.cli.arguments import add_keywords


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    positional: tuple[str, ...] = ()
    prints_tables: bool = False

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition(".")[0]

    def add_options(self, parser: ArgumentParser) -> None:
        add_keywords(parser, self.function, self.positional)
        if self.prints_tables:
            parser.add_argument("--json", metavar="FILE", help="A file to write every figure to.")
            parser.add_argument(
                "--format",
                choices=get_args(TableFormat),
                default="text",
                help="That of the printed tables. Default: text.",
            )

    def flag_for(self, keyword: str) -> str | None:
        names = {each.name for each in keywords_of(self.function)} - {*self.positional}
        return flag_of(keyword) if keyword in names | {"json"} else None

    def run(self, options: Namespace) -> None:
        given = {x.name: getattr(options, x.name) for x in keywords_of(self.function)}
        given = {name: value for name, value in given.items() if value is not None}
        if not self.prints_tables:
            print(self.function(**given))
            return
        if json_file := output_file("json", options.json):
            _check_apart(json_file, given)
        results = self.function(*given.pop("planners", ()), **given)

        from drivepolicy.viz.tables import print_table

        for table in results.tables(options.format):
            print_table(table, options.format)
        if json_file:
            write_json(json_file, results.to_dict())
        if results.report:
            print(f"\nreport: {results.report}")


def _check_apart(json_file: Path, given: dict[str, Any]) -> None:
    """The figures must not take the place of another of the command's files."""
    for name in ("plans", "truth", "plans_out", "video", "out", "rig", "poses"):
        if isinstance(path := given.get(name), str) and Path(path).resolve() == json_file.resolve():
            raise InputError(f"`{name}` and `json` both name {path}; give each its own file")


@checks_keywords
def demo(
    out: PathLikeOrText = "demo", drives: Count = 90, steps: Count = 600, episodes: Count = 27
) -> str:
    """Generates, trains, evaluates, drives the shipped policies, and writes a report.

    Args:
        out: The folder for all of it.
        drives: How many to train on.
        steps: How many to train for.
        episodes: How many to drive.
    """
    from drivepolicy.cli.demo import run_demo

    if drives < 2:
        raise InputError("`drives` must be at least 2: one to train on, and one to validate on")
    with output_folder(out):
        return run_demo(Path(out), drives, steps, episodes)


def fit(arguments: list[str]) -> None:
    """Trains a policy, through Lightning's command line."""
    from drivepolicy.training.fit import fit as train

    print(f"policy: {train(arguments)[0]}")


def fit_flag_for(keyword: str) -> str | None:
    is_setting = re.fullmatch(
        r"(model|data|trainer|closed_loop|dagger)\..+|ckpt_path|config", keyword
    )
    return f"--{keyword}" if is_setting else None


COMMANDS = {
    "demo": Command(demo),
    "convert": Command(convert, ("format", "source", "dataset")),
    "generate": Command(generate, ("dataset",)),
    "show": Command(show, ("dataset",)),
    "eval": Command(evaluate, ("planner",), prints_tables=True),
    "score": Command(score, ("plans",), prints_tables=True),
    "audit": Command(audit, ("planner",), prints_tables=True),
    "drive": Command(drive, ("planners",), prints_tables=True),
    "predict": Command(predict, ("planner", "video"), prints_tables=True),
    "export": Command(export, ("planner", "file")),
}
