"""Joins the results of a job's attempts on one time axis, which begins with the first one's processes.

What adds up is added up. What describes the program, such as its clusters and hotspots, is the longest attempt's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..base.bins import MS, bin_width_ns
from ..base.words import duration
from ..output.result import Result
from .attempt import Attempt
from .goodput import AGAIN_UNKNOWN, Restart, restart_finding

Json = dict[str, Any]

_LEAST_KEPT = 0.05  # of a loss; with less of it outside the restarts, it is only a part of those
_ADDED = ("kernels", "copies", "calls", "terms_s", "unexplained_s", "unlisted")
_TIMES = ("start_s", "end_s", "since_s", "last_seen_s", "last_progress_s")


def join(attempts: Sequence[Attempt], restarts: Sequence[Restart], resolution_ms: int | None) -> Result:
    start_s, whole_s = attempts[0].start_s, max(attempt.end_s for attempt in attempts) - attempts[0].start_s
    main = max(attempts, key=lambda attempt: (attempt.step_count > 0, attempt.end_s - attempt.start_s)).result
    widest = max((attempt.result.hosts for attempt in attempts), key=len)
    hosts = main.hosts + widest[len(main.hosts) :]
    widths_ms = [attempt.result.summary["resolution_ms"] for attempt in attempts]
    width_ms = resolution_ms or max(*widths_ms, bin_width_ns(round(whole_s * 1e9), len(hosts)) // MS)
    budget = _budget(attempts, len(hosts), whole_s)
    summary = main.summary | {
        "run": attempts[-1].run.id,
        "start_unix_s": start_s,
        "duration_s": whole_s,
        "resolution_ms": width_ms,
        "ranks": len(hosts),
        "ending": _shifted(attempts[-1].result.summary["ending"], attempts[-1].axis_s - start_s),
        "budget": main.summary["budget"] | {part: round(float(v.mean()), 6) for part, v in budget.items()},
    }
    summary |= _sums(attempts, summary) | _findings(attempts, restarts, start_s)
    summary |= _verdict(attempts, restarts, summary)
    heat = _heat(attempts, len(hosts), width_ms / 1e3, whole_s)
    return replace(main, summary=summary, hosts=hosts, heat=heat, budget=budget, steps=_steps(attempts))


def on_own_axis(joined: Json, run: str, start_unix_s: float) -> Json:
    """The findings of a whole job as one of its attempts sees them. Any other summary comes back as it is."""
    attempts = joined.get("attempts") or []
    own = next((attempt for attempt in attempts if attempt["run"] == run), None)
    if len(attempts) < 2 or not own:
        return joined
    findings = _shifted(joined["findings"], joined["start_unix_s"] - start_unix_s)
    inside = [f for f in findings if f["cause"] != "restart" and 0 < f["end_s"] <= own["end_unix_s"] - start_unix_s + 1]
    return joined | {"run": run, "start_unix_s": start_unix_s, "findings": inside}


def _shifted(value: Any, by_s: float) -> Any:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value[:1]):
        return [_shifted(item, by_s) for item in value]
    if isinstance(value, dict):
        return {k: round(v + by_s, 4) if k in _TIMES else _shifted(v, by_s) for k, v in value.items()}
    return value


def _added(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _added(one.get(key), other.get(key)) for key in one | other}
    return other if one is None else one if other is None else one + other


def _sums(attempts: Sequence[Attempt], joined: Json) -> Json:
    summaries, start_s = [attempt.result.summary for attempt in attempts], attempts[0].start_s
    sums: Json = {key: reduce(_added, (summary[key] for summary in summaries)) for key in _ADDED if key in joined}
    if joined["steps"]:
        phases = [
            phase
            for attempt in attempts
            for phase in _shifted((attempt.result.summary["steps"] or {}).get("phases", []), attempt.axis_s - start_s)
        ]
        sums["steps"] = joined["steps"] | {"count": sum(a.step_count for a in attempts), "phases": phases}
    # That an earlier attempt's ranks did not finish is what its first failure says.
    everywhere = set.intersection(*(set(summary["warnings"]) for summary in summaries))
    sums["warnings"] = [text for text in summaries[-1]["warnings"] if text in everywhere] + [
        f"Attempt {number}, {text}" if text.startswith("rank") else f"Attempt {number}: {text}"
        for number, summary in enumerate(summaries, 1)
        for text in summary["warnings"]
        if text not in everywhere and (number == len(summaries) or not _is_about_the_end(text, summary))
    ]
    return sums | {"notes": summaries[-1]["notes"]}


def _is_about_the_end(warning: str, summary: Json) -> bool:
    places = (summary["ending"] or {}).get("places", [])
    return "the trace ends early" in warning or any(warning == place["sentence"] for place in places)


def _findings(attempts: Sequence[Attempt], restarts: Sequence[Restart], start_s: float) -> Json:
    """What was lost in steps that were thrown away, or in a second start-up, is part of a restart's cost already."""
    listed: dict[str, list[Json]] = {key: [] for key in ("findings", "minor_findings", "expected")}
    listed["findings"] = [restart_finding(restart, start_s) for restart in restarts]
    edges_s = [start_s, *(time_s for restart in restarts for time_s in (restart.from_s, restart.to_s)), math.inf]
    steps_before = 0
    for number, attempt in enumerate(attempts):
        by_s, from_s, to_s = attempt.axis_s - start_s, edges_s[2 * number] - start_s, edges_s[2 * number + 1] - start_s
        when = f"In attempt {number + 1} (its times count from {duration(by_s)}): "
        for key, losses in listed.items():
            for loss in _shifted(attempt.result.summary[key], by_s):
                share = (min(loss["end_s"], to_s) - max(loss["start_s"], from_s)) / max(
                    loss["end_s"] - loss["start_s"], 1e-9
                )
                if share > _LEAST_KEPT:
                    in_part = share < 1 - _LEAST_KEPT
                    cost_s = round(loss["job_lost_s"] * (share if in_part else 1), 6)
                    rest = f" Beside the restart, that is {duration(cost_s)}." if in_part else ""
                    loss |= {"sentence": when + loss["sentence"] + rest, "job_lost_s": cost_s}
                    losses.append(
                        loss | ({"steps": [n + steps_before for n in loss["steps"]]} if loss.get("steps") else {})
                    )
        steps_before += attempt.step_count
    listed["findings"].sort(key=lambda finding: -finding["job_lost_s"])
    lost_s = sum(f["job_lost_s"] for f in listed["findings"] if _counts(f))
    return {**listed, "job_lost_s": round(lost_s, 6)}


def _counts(finding: Json) -> bool:
    return finding["confidence"] != "low" and not finding["own_work"]


def _verdict(attempts: Sequence[Attempt], restarts: Sequence[Restart], joined: Json) -> Json:
    last, costliest = attempts[-1].result.summary, max(restarts, key=lambda restart: restart.to_s - restart.from_s)
    cost_s, known = sum(sum(restart.parts_s.values()) for restart in restarts), all(r.resumed for r in restarts)
    cost = f"cost {'' if known else 'at least '}{duration(cost_s)} of {duration(joined['duration_s'])}."
    said = [costliest.failure["sentence"], f"The restart {cost}"]
    if len(restarts) > 1:
        said = [
            f"{len(restarts)} restarts {cost} The costliest followed attempt {restarts.index(costliest) + 1}:",
            said[0],
        ]
    if not known:
        said.append(AGAIN_UNKNOWN)
    others = [f for f in joined["findings"] if f["cause"] != "restart" and _counts(f)]
    if others:
        count = "One slowdown" if len(others) == 1 else f"{len(others)} slowdowns"
        said.append(f"{count} cost {duration(sum(finding['job_lost_s'] for finding in others))} more.")
    if last["ending"]:
        return {
            "verdict": f"{last['ending']['headline']} Before this attempt: {' '.join(said)}",
            "status": last["status"],
        }
    return {"verdict": " ".join(said), "status": "slowed"}


def _budget(attempts: Sequence[Attempt], ranks: int, whole_s: float) -> dict[str, np.ndarray]:
    """The time between the attempts is among the `other`."""
    budget = {part: np.zeros(ranks) for part in attempts[-1].result.budget}
    for attempt in attempts:
        for part, values in attempt.result.budget.items():
            budget[part][: len(values)] += values
    budget["other_s"] += np.maximum(whole_s - sum(budget.values()), 0)
    return budget


def _heat(attempts: Sequence[Attempt], ranks: int, width_s: float, whole_s: float) -> dict[str, np.ndarray]:
    bins, heat = max(math.ceil(whole_s / width_s), 1), {}
    for category in dict.fromkeys(name for attempt in attempts for name in attempt.result.heat):
        sums, counts = np.zeros((2, bins, ranks), np.float32)
        for attempt in attempts:
            if (cells := attempt.result.heat.get(category)) is not None:
                middles_s = (np.arange(cells.shape[1]) + 0.5) * attempt.result.summary["resolution_ms"] / 1e3
                targets = np.clip((middles_s + attempt.axis_s - attempts[0].start_s) // width_s, 0, bins - 1).astype(
                    int
                )
                np.add.at(sums[:, : len(cells)], targets, np.nan_to_num(cells.T))
                np.add.at(counts[:, : len(cells)], targets, ~np.isnan(cells.T))
        heat[category] = np.ascontiguousarray((sums / np.where(counts > 0, counts, np.nan)).T)
    return heat


def _steps(attempts: Sequence[Attempt]) -> dict[str, np.ndarray]:
    """They are numbered as they were made, so that none has the number of another."""
    parts, before = [], 0
    for attempt in attempts:
        if steps := attempt.result.steps:
            by_s = attempt.axis_s - attempts[0].start_s
            parts.append(steps | {"step": steps["step"] + before, "start_s": steps["start_s"] + by_s})
        before += attempt.step_count
    return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}
