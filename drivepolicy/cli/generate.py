from argparse import Namespace

from drivepolicy.cli.planners import named_planners, refuse_settings, workers_of
from drivepolicy.data.generate import generate, generate_dagger
from drivepolicy.sim.suite import Pool, suite


def run(options: Namespace) -> None:
    pool: Pool = "train" if options.driver is None else "practice"
    cases = suite(options.episodes, options.seed, pool, options.scenario)
    workers = workers_of(options)
    if options.driver is None:
        refuse_settings(options, "--driver")
        added, failed = generate(options.dataset, cases, workers)
        summary = f"{added} drives added, {failed} left out because the expert failed"
    else:
        [driver] = named_planners([options.driver], options)
        added, failed = generate_dagger(options.dataset, cases, driver, workers)
        summary = f"{added} drives added with the expert's advice; the driver failed in {failed}"
    print(f"{options.dataset}: {summary}")
