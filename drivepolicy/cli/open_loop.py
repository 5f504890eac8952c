"""What `eval` and `score` do once they have plans."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_json
from drivepolicy.evaluation.plans import Plans
from drivepolicy.evaluation.scoring import PAPERS_SAMPLES, Scores, score_on_samples
from drivepolicy.metrics.protocols import PROTOCOLS, OpenLoopProtocol
from drivepolicy.viz.open_loop_tables import detail_tables, protocol_tables, with_notes
from drivepolicy.viz.tables import print_table

if TYPE_CHECKING:
    from drivepolicy.data.dataset import Sample, SceneDataset

# The rest is imported where it is needed, so that `score --truth` answers within two seconds.


def protocols_of(options: Namespace) -> list[OpenLoopProtocol]:
    return [protocol for name, protocol in PROTOCOLS.items() if options.protocol in (None, name)]


def check_apart(files: dict[str, Path | None]) -> None:
    """No output may take the place of an input, or of another output."""
    seen: dict[Path, str] = {}
    for option, path in files.items():
        if path and (first := seen.setdefault(path.resolve(), option)) != option:
            raise InputError(f"{first} and {option} both name {path}; give each its own file")


def beside_baselines(
    plans: Plans, dataset: "SceneDataset", samples: Sequence["Sample"], options: Namespace
) -> Scores:
    from drivepolicy.evaluation.open_loop import make_plans
    from drivepolicy.planners.baselines import BASELINES

    planned = [sample for sample in samples if sample.id in plans.points]
    baselines = [
        make_plans(baseline(), name, planned, "blank")
        for name, baseline in BASELINES.items()
        if name != plans.name
    ]
    scores = score_on_samples([plans, *baselines], samples, protocols_of(options))
    note = f"The split '{options.split}' of {dataset.path} has {len(samples)} samples"
    if dataset.source.startswith("nuscenes") and len(samples) != PAPERS_SAMPLES:
        note += f"; the papers' has {PAPERS_SAMPLES}, so these figures do not compare with theirs"
    return replace(scores, notes=[f"{note}.", *scores.notes])


def present(scores: Scores, plans: Plans, samples: Sequence["Sample"], options: Namespace) -> None:
    tables, details = protocol_tables(scores), detail_tables(scores)
    # On a page or a screen the notes stand once. Markdown and LaTeX tables travel alone.
    once = [*tables[:-1], with_notes(tables[-1], scores)]
    alone = [with_notes(table, scores) for table in details + tables]
    for table in details + once if options.format == "text" else alone:
        print_table(table, options.format)
    if options.json:
        write_json(options.json, {"split": options.split, **scores.as_json()})
    if options.out:
        from drivepolicy.viz.open_loop_pictures import error_against_time, worst_samples
        from drivepolicy.viz.report import write_report

        pictures = [error_against_time(scores.results)]
        pictures += worst_samples(scores.results[0], plans, samples) if samples else []
        print(f"\nreport: {write_report(options.out, once + details, pictures)}")
