import shutil
from argparse import Namespace
from collections.abc import Sequence

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.base.parallel import Workers
from drivepolicy.cli.planners import named_planners, workers_of
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import Split, open_dataset
from drivepolicy.evaluation.cases import Case, TrafficMode, recorded_cases
from drivepolicy.evaluation.closed_loop import check_drivable, drive
from drivepolicy.evaluation.results import results_as_json
from drivepolicy.sim.suite import BASIC, suite
from drivepolicy.viz.clips import write_videos
from drivepolicy.viz.closed_loop_tables import closed_loop_tables, episode_table
from drivepolicy.viz.report import write_report
from drivepolicy.viz.tables import print_table

_EPISODES_PER_FAMILY = 50
_EPISODES_LISTED = 20


def run(options: Namespace) -> None:
    execution = Execution(options.execution, options.replan, options.latency)
    cases = _cases(options)
    sources = named_planners(options.planners, options)
    for source in sources[1:]:  # a mistake in the last name should not cost the first one's run
        check_drivable(source.load(), source.label, cases, options.images, execution)
    workers = workers_of(options)
    journal = options.out and options.out / ".finished-episodes"
    results = [drive(s, cases, options.images, execution, workers, journal) for s in sources]

    if len(results) == 1 and len(cases) <= _EPISODES_LISTED:
        print_table(episode_table(results[0]), options.format)
    for table in reversed(closed_loop_tables(results)):
        print_table(table, options.format)
    if options.json:
        write_json(options.json, results_as_json(results))
    if options.out:
        write_json(options.out / "results.json", results_as_json(results))
        videos = write_videos(
            options.out, results, cases, range(options.videos), Workers(options.workers)
        )
        report = write_report(options.out, closed_loop_tables(results), videos=videos)
        # Kept any longer, it could outlive a change to code that a planner imports.
        shutil.rmtree(journal, ignore_errors=True)
        print(f"\nreport: {report}")


def _cases(options: Namespace) -> Sequence[Case]:
    if options.data and options.scenario:
        raise InputError("--scenario names generated episodes and --data recorded ones; give one")
    if "log" in options.planners and (not options.data or options.traffic == "generated"):
        raise InputError(
            "the planner 'log' needs a recorded drive; give --data, with its own traffic"
        )
    if options.data:
        dataset = open_dataset(options.data)
        dataset = dataset.only(options.scenes) if options.scenes else dataset
        traffic: TrafficMode = options.traffic or "replay"
        split: Split = options.split or "all"
        return recorded_cases(dataset, split, traffic, options.episodes, options.seed, options.pool)
    if options.traffic or options.split or options.scenes:
        raise InputError("--traffic, --split and --scenes are for logs; name them with --data")
    default = _EPISODES_PER_FAMILY * (1 if options.scenario else len(BASIC))
    return suite(options.episodes or default, options.seed, options.pool, options.scenario)
