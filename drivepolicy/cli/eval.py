from argparse import Namespace
from dataclasses import asdict

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.cli.planners import named_planners
from drivepolicy.data.dataset import open_dataset
from drivepolicy.evaluation.open_loop import evaluate
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.viz.tables import open_loop_table
from drivepolicy.viz.terminal import print_table


def run(options: Namespace) -> None:
    if options.json and options.plans_out and options.json.resolve() == options.plans_out.resolve():
        raise InputError(f"--json and --plans-out both name {options.json}; give each its own file")
    dataset = open_dataset(options.data)
    [source] = named_planners([options.planner], options)
    planner = source.load(one_thread=False)
    protocols = [p for name, p in PROTOCOLS.items() if options.protocol in (None, name)]
    images = options.images or dataset.own_images
    result, plans = evaluate(planner, source.label, dataset, options.split, images, protocols)
    print_table(open_loop_table([result]))
    if options.plans_out:
        write_json(options.plans_out, plans)
    if options.json:
        write_json(options.json, asdict(result))
