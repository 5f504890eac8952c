from argparse import Namespace

from drivepolicy.cli.open_loop import beside_baselines, check_apart, present
from drivepolicy.cli.planners import named_planners
from drivepolicy.data.dataset import open_dataset
from drivepolicy.evaluation.open_loop import make_plans, samples_to_score
from drivepolicy.evaluation.plans import write_plans


def run(options: Namespace) -> None:
    check_apart({"--json": options.json, "--plans-out": options.plans_out})
    dataset = open_dataset(options.data)
    samples = samples_to_score(dataset, options.split)
    [source] = named_planners([options.planner], options)
    images = options.images or dataset.own_images
    plans = make_plans(source.load(threads=None), source.label, samples, images)
    if options.plans_out:
        write_plans(options.plans_out, plans)
    present(beside_baselines(plans, dataset, samples, options), plans, samples, options)
