from argparse import Namespace

from drivepolicy.base.parallel import Workers
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.sim.suite import suite


def run(options: Namespace) -> None:
    cases = suite(options.episodes or 450, options.seed, "train", options.scenario)
    added, failed = generate(options.dataset, cases, Workers(options.workers, options.scheduler))
    dataset = open_dataset(options.dataset)
    print(
        f"{dataset.path}: {len(dataset.headers)} scenes, {len(dataset.samples('all'))} keyframes "
        f"({added} drives added, {failed} left out because the expert failed)"
    )
