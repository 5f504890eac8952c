from argparse import Namespace

from drivepolicy.base.errors import InputError
from drivepolicy.cli.open_loop import beside_baselines, check_apart, present, protocols_of
from drivepolicy.evaluation.plans import Plans, read_plans
from drivepolicy.evaluation.scoring import matching, score_on_logged_plans


def run(options: Namespace) -> None:
    check_apart({"the plans": options.plans, "--json": options.json})
    check_apart({"--truth": options.truth, "--json": options.json})
    plans = read_plans(options.plans)
    if options.data:
        _against_dataset(plans, options)
    elif options.split:
        raise InputError("--split applies to --data; a file of logged plans has no splits")
    else:
        scores = score_on_logged_plans(plans, read_plans(options.truth), protocols_of(options))
        present(scores, plans, (), options)


def _against_dataset(plans: Plans, options: Namespace) -> None:
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.evaluation.open_loop import samples_to_score

    dataset, options.split = open_dataset(options.data), options.split or "val"
    samples = samples_to_score(dataset, options.split)
    matching(plans, [s.id for s in samples], f"the --split '{options.split}' of {dataset.path}")
    present(beside_baselines(plans, dataset, samples, options), plans, samples, options)
