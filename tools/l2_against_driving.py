"""Sets L2 and PDMS against closed-loop success: python -m tools.l2_against_driving OUT PLANNER...

Both come from the same episodes of the test pool: the first two from the expert's drives.
"""

from argparse import ArgumentParser
from pathlib import Path

from matplotlib.figure import Figure

from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.evaluation.closed_loop import drive
from drivepolicy.evaluation.navsim import navsim_samples, score_navsim
from drivepolicy.evaluation.open_loop import make_plans
from drivepolicy.evaluation.results import summarise
from drivepolicy.evaluation.scoring import score_on_samples
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.planners.sources import NamedPlanner
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.suite import suite


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="for the drives and the picture")
    parser.add_argument("planners", nargs="+", metavar="[LABEL=]PLANNER")
    parser.add_argument("--episodes", type=int, default=90)
    options = parser.parse_args()
    cases, workers = suite(options.episodes, 0, "test"), Workers()
    generate(options.out / "test-drives", cases, workers)
    samples = open_dataset(options.out / "test-drives").samples("all")
    figure = Figure((7.0, 4.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    pairs = (named.rpartition("=") for named in options.planners)
    sources = {label or name: NamedPlanner(name) for label, _, name in pairs}
    everyone = [
        make_plans(source.load(threads=None), label, samples, RENDERED)
        for label, source in sources.items()
    ]
    navsim = score_navsim(everyone, navsim_samples(samples, "pdms"), "pdms")
    print("| planner | L2, m | PDMS | success |")
    for (label, source), plans, pdms in zip(sources.items(), everyone, navsim, strict=True):
        l2 = (
            score_on_samples([plans], samples, [PROTOCOLS["vad"]])
            .results[0]
            .protocols["vad"]
            .mean_l2
        )
        driven = summarise(drive(source, cases, RENDERED, Execution(), workers).episodes)
        assert l2 is not None
        assert l2.interval is not None
        figures = f"{l2.value:.2f} | {pdms.score.value:.3f} | {driven.success_rate:.0%}"
        print(f"| {label} | {figures} |", flush=True)
        x, y = l2.value, 100 * driven.success_rate
        [point] = axes.plot(x, y, "o", label=label)
        line = {"color": point.get_color(), "linewidth": 1, "alpha": 0.6}
        axes.plot(l2.interval, [y, y], **line)
        axes.plot([x, x], [100 * bound for bound in driven.success_interval], **line)
    axes.set(xscale="log", xlabel="open-loop L2 under vad, m", ylabel="closed-loop success, %")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2, 5])
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(options.out / "l2_against_driving.png")


if __name__ == "__main__":
    main()
