from argparse import Namespace
from dataclasses import asdict

from drivepolicy.base.files import write_json
from drivepolicy.cli.planners import named_planners
from drivepolicy.data.dataset import open_dataset
from drivepolicy.evaluation.audit import audit
from drivepolicy.evaluation.open_loop import samples_to_score
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.viz.open_loop_tables import audit_table
from drivepolicy.viz.tables import print_table


def run(options: Namespace) -> None:
    dataset = open_dataset(options.data)
    [source] = named_planners([options.planner], options)
    result = audit(
        source.load(threads=None),
        source.label,
        samples_to_score(dataset, options.split),
        dataset.samples("all"),
        options.images or dataset.own_images,
        PROTOCOLS[options.protocol],
    )
    print_table(audit_table(result), options.format)
    if options.json:
        write_json(options.json, asdict(result))
