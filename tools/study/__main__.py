"""Runs the study, or goes on with it: python -m tools.study OUT"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.data.generate import generate
from drivepolicy.sim.suite import suite
from tools.study.report import write_report
from tools.study.runs import COURSES, VARIANTS, claim, runs_of, train
from tools.study.trials import measure, missing_trials, time_together


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for data, runs, measurements, tables and plots")
    parser.add_argument("--stage", choices=("train", "measure"), help="default: both")
    parser.add_argument("--course", choices=COURSES, help="to train and measure; default: all")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    parser.add_argument("--accelerator", default="cpu", help="to train on; default: cpu")
    options = parser.parse_args(arguments)
    out, workers = options.out, Workers(options.workers)
    courses = [options.course] if options.course else list(COURSES)
    claim(out)

    for course in courses:
        for family, count in COURSES[course].drives.items():
            generate(out / "data" / course, suite(count, 0, "train", family), workers)
    if options.stage in (None, "train"):
        runs = [run for name in VARIANTS for run in runs_of(out, name) if run.course in courses]
        left = sorted((run for run in runs if not run.losses.exists()), key=lambda run: run.seed)
        list(workers.run(partial(train, options.accelerator), left, "training"))
    if options.stage in (None, "measure"):
        trials = [t for t in missing_trials(out) if t.is_ready and t.run.course in courses]
        list(workers.run(measure, [t for t in trials if t.measure != "time"], "measuring"))
    if left := [trial for trial in missing_trials(out) if trial.measure != "time"]:
        print(f"{len(left)} measurements to go; run again without --stage and --course")
    else:
        time_together(missing_trials(out))
        print(f"tables and plots: {write_report(out)}")


if __name__ == "__main__":
    main()
