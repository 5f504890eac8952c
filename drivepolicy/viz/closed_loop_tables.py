"""Closed-loop results as tables."""

from collections import Counter
from collections.abc import Sequence

from drivepolicy.evaluation.results import SHORT_LOGS, DriveResult, Summary, differences, summarise
from drivepolicy.metrics.intervals import Interval
from drivepolicy.viz.tables import Table


def closed_loop_tables(results: Sequence[DriveResult]) -> list[Table]:
    tables = [_overview(results), _by_group(results), _terms(results)]
    return [*tables, _differences(results)] if differences(results) else tables


def episode_table(result: DriveResult) -> Table:
    rows = [
        [
            e.scenario,
            f"{e.seed}",
            e.outcome,
            f"{e.score:.2f}",
            f"{e.nuplan_score:.2f}",
            f"{e.steps}",
            _metres(e.tracking_error),
        ]
        for e in (result.episodes[i] for i in result.worst_first())
    ]
    header = ["scenario", "seed", "outcome", "score", "nuPlan's", "steps", "tracking error"]
    return Table(f"Episodes of {result.planner}, worst first", header, rows)


def headline_of(result: DriveResult) -> dict[str, str]:
    """The result in two lines: the success rate, and what lies behind it."""
    if (summary := result.headline) is None:
        return {"rate": "-", "detail": f"There are only {SHORT_LOGS}."}
    successes = sum(e.success for e in result.counted)
    given = "privileged" if result.privileged else f"images: {result.images}"
    detail = f"{successes} of {summary.episodes} completed, score {summary.score:.3f}, {given}"
    return {"rate": f"{summary.success_rate:.1%}", "detail": detail}


def _overview(results: Sequence[DriveResult]) -> Table:
    rows, notes = [], []
    for result in results:
        summary, milliseconds = result.headline, result.plan_ms
        timing = "-" if milliseconds is None else f"{milliseconds:.2f} ms"
        rows.append([result.planner, result.images, *_figures(summary), timing])
        failures = Counter(e.outcome for e in result.counted if not e.success).most_common()
        remarks = [*result.notes]
        if failures:
            remarks.append(f"Failures: {', '.join(f'{n} {outcome}' for outcome, n in failures)}.")
        if summary is not None:
            remarks.append(_distance_between_failures(summary))
        errors = Counter(e.error for e in result.episodes if e.error).most_common(3)
        remarks += [f"Raised in {n} of {len(result.episodes)}: {error}" for error, n in errors]
        notes += [f"{result.planner}: {remark}" for remark in remarks]
    execution, count = results[0].execution, len(results[0].counted)
    if short := len(results[0].episodes) - count:
        notes.append(f"Left out here: {short} {SHORT_LOGS}, which standing still may pass.")
    episodes = f"{count} episode{'s' * (count != 1)}"
    title = f"Closed loop: {episodes}, {execution.mode}, {execution.latency:g} s latency"
    header = ["planner", "images", "success (95%)", "score", "nuPlan's", "tracking error", "plan"]
    return Table(title, header, rows, notes)


def _distance_between_failures(summary: Summary) -> str:
    low, high = summary.km_per_failure_interval
    if summary.km_per_failure is None:
        return f"No failure in {summary.km:.1f} km, so over {low:.2f} km between failures (95%)."
    bounds = f"({low:.2f} to {high:.2f})"
    return f"{summary.km_per_failure:.2f} km between failures {bounds}, in {summary.km:.1f} km."


def _figures(summary: Summary | None) -> list[str]:
    if summary is None:
        return ["-"] * 4
    scores = (f"{score:.3f}" for score in (summary.score, summary.nuplan_score))
    return [_rate(summary), *scores, _metres(summary.tracking_error)]


def _by_group(results: Sequence[DriveResult]) -> Table:
    groups = [result.groups() for result in results]
    rows = [
        [name, f"{first.episodes}", *(f"{_rate(g[name])}, {g[name].score:.2f}" for g in groups)]
        for name, first in groups[0].items()
    ]
    header = ["family", "episodes", *(result.planner for result in results)]
    return Table("Success and score by family", header, rows)


def _terms(results: Sequence[DriveResult]) -> Table:
    terms = [summarise(result.counted or result.episodes).terms for result in results]
    rows = [[name.replace("_", " "), *(f"{t[name]:.3f}" for t in terms)] for name in terms[0]]
    return Table("Terms of nuPlan's score", ["term", *(result.planner for result in results)], rows)


def _differences(results: Sequence[DriveResult]) -> Table:
    rows = [
        [
            d.planner,
            _with_interval(d.success_rate, d.success_interval, "+.1%"),
            _with_interval(d.score, d.score_interval, "+.3f"),
        ]
        for d in differences(results)
    ]
    header = ["planner", "success (95%)", "score (95%)"]
    return Table(f"Paired differences from {results[0].planner}", header, rows)


def _with_interval(value: float, interval: Interval, form: str) -> str:
    bounds = f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    return f"{value:{form}}{bounds}"


def _rate(summary: Summary) -> str:
    if summary.success_interval is None:
        return f"{summary.success_rate:.1%}"
    low, high = summary.success_interval
    return f"{summary.success_rate:.1%} ({100 * low:.0f}-{100 * high:.0f})"


def _metres(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f} m"
