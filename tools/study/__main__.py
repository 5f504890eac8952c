"""Runs the study, or goes on with it: python -m tools.study OUT"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.data.generate import generate
from drivepolicy.sim.suite import suite
from tools.study.runs import COURSES, VARIANTS, runs_of, train
from tools.study.trials import measure, missing_trials, time_together

STAGES = ("train", "measure", "report")


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for data, runs, measurements, tables and plots")
    parser.add_argument("--stage", choices=STAGES, help="default: all in turn")
    parser.add_argument("--only", default="", metavar="PREFIX", help="of the variants to run")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    parser.add_argument("--accelerator", default="cpu", help="to train on; default: cpu")
    options = parser.parse_args(arguments)
    out, workers, stages = (
        options.out,
        Workers(options.workers),
        [options.stage] if options.stage else STAGES,
    )

    runs = [run for name in VARIANTS if name.startswith(options.only) for run in runs_of(out, name)]
    if stages != ["report"]:
        for data in dict.fromkeys(run.data for run in runs):
            for family, count in COURSES[data.name].drives.items():
                generate(data, suite(count, 0, "train", family), workers)
    if "train" in stages:
        left = sorted((run for run in runs if not run.losses.exists()), key=lambda run: run.seed)
        list(workers.run(partial(train, options.accelerator), left, "training"))
    if "measure" in stages:
        trials = [t for t in missing_trials(out) if t.measure != "time" and t.run in runs]
        list(workers.run(measure, trials, "measuring"))
    if "report" in stages:
        from tools.study.report import write_report  # training needs no matplotlib

        if unfinished := [run for run in runs if not run.losses.exists()]:
            parser.error(f"{unfinished[0].folder} is not trained yet; leave out --stage")
        time_together(
            [t for t in missing_trials(out) if t.measure == "time"]
        )  # with nothing else running
        print(f"tables and plots: {write_report(out)}")


if __name__ == "__main__":
    main()
