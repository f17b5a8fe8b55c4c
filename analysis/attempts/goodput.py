"""Where the time of a whole job went, and what each of its restarts cost."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.words import duration
from .attempt import Attempt
from .files import is_checkpoint, merged
from .resuming import Resumed, resumed

AGAIN_UNKNOWN = "The trace does not show how many steps were done again."
_UNTOLD: dict[str, Any] = {
    **dict.fromkeys(("rank", "host", "gpu", "unix_s")),
    **{"ranks": [], "stack": [], "kind": "unknown", "certain": False, "hardware": False, "alike": 0},
    "how": "an end that the trace does not show",
    "sentence": "The trace does not show which rank failed first.",
    "advice": "The job's log may tell why it was started again.",
}


class Restart(NamedTuple):
    failed: Attempt
    following: Attempt
    resumed: Resumed | None

    @property
    def failure(self) -> dict[str, Any]:
        return self.failed.first_failure or _UNTOLD

    @property
    def from_s(self) -> float:
        """When the failed attempt had done the last step that was kept."""
        return self.failed.time_of(self.resumed.kept if self.resumed else self.failed.step_count)

    @property
    def to_s(self) -> float:
        """When the next was ready for its first."""
        return max(self.following.loop_s[0] if self._reached_its_loop else self.following.axis_s, self.from_s)

    @property
    def _reached_its_loop(self) -> bool:
        return self.following.has_steps or self.failed.has_steps or self.following.first_failure is not None

    @property
    def parts_s(self) -> dict[str, float]:
        """They add up to its cost. Steps that were done again count with their checkpoints."""
        edges_s = (self.from_s, self.failed.loop_s[1], self.failed.end_s, self.following.start_s, self.to_s)
        lengths_s = np.diff(np.minimum(np.maximum.accumulate(edges_s), self.to_s)).tolist()
        return dict(zip(("steps_again", "ending", "no_job", "start_up"), lengths_s, strict=True))

    @property
    def steps_again(self) -> int | None:
        return self.failed.step_count - self.resumed.kept if self.resumed else None


def restarts_of(attempts: Sequence[Attempt]) -> list[Restart]:
    return [
        Restart(failed, attempts[number], resumed(failed, attempts[number:]))
        for number, failed in enumerate(attempts[:-1], 1)
    ]


def account(attempts: Sequence[Attempt], restarts: Sequence[Restart]) -> dict[str, Any]:
    """The keys `attempts`, `goodput` and `job_time_s` of summary.json."""
    whole_s = max(attempts[-1].end_s - attempts[0].start_s, 1e-9)
    parts_s = dict.fromkeys(("steps", "steps_again", "checkpoints", "start_up", "no_job"), 0.0)
    listed = []
    for number, attempt in enumerate(attempts):
        restart = restarts[number] if number < len(restarts) else None
        kept_s = restart.from_s if restart else attempt.end_s
        for first_s, last_s, part in ((attempt.start_s, kept_s, "steps"), (kept_s, attempt.end_s, "steps_again")):
            saving_s = sum(attempt.in_steps_s(*span) for span in _checkpoints_s(attempt).clip(first_s, last_s))
            parts_s[part] += attempt.in_steps_s(first_s, last_s) - saving_s
            parts_s["checkpoints"] += saving_s
        parts_s["start_up"] += attempt.loop_s[0] - attempt.start_s
        parts_s["no_job"] += restart.parts_s["no_job"] if restart else 0
        listed.append(
            {
                "run": attempt.run.id,
                "start_unix_s": attempt.start_s,
                "end_unix_s": attempt.end_s,
                "hosts": sorted(set(attempt.result.hosts) - {""}),
                "steps": attempt.step_count,
                "steps_again": restart.steps_again if restart else 0,
                "first_failure": restart.failure if restart else attempt.first_failure,
            }
        )
    if not any(attempt.has_steps for attempt in attempts):
        return {"attempts": listed, "goodput": None, "job_time_s": None}
    parts_s["other"] = max(whole_s - sum(parts_s.values()), 0)
    return {
        "attempts": listed,
        "goodput": round(min(parts_s["steps"] / whole_s, 1), 4),
        "job_time_s": {part: round(float(time_s), 6) for part, time_s in parts_s.items()},
    }


def describe_goodput(accounted: dict[str, Any]) -> str:
    """`accounted` is what `account` returned."""
    words = {
        "steps_again": "steps done again",
        "checkpoints": "checkpoints",
        "start_up": "start-up",
        "no_job": "no job",
    }
    parts_s, known = accounted["job_time_s"], all(each["steps_again"] is not None for each in accounted["attempts"])
    rest = [f"{word} {duration(parts_s[part])}" for part, word in (words | {"other": "other"}).items() if parts_s[part]]
    return f"The goodput was {'' if known else 'at most '}{accounted['goodput']:.0%}. The rest: {', '.join(rest)}."


def _checkpoints_s(attempt: Attempt) -> np.ndarray:
    saves = [family.saves for name, family in attempt.files.items() if is_checkpoint(name)]
    return merged(np.concatenate([np.empty((0, 2), np.int64), *saves])) / 1e9


def restart_finding(restart: Restart, start_s: float) -> dict[str, Any]:
    """`start_s` is what its times count from."""
    failure, parts_s, again = restart.failure, restart.parts_s, restart.steps_again
    cost_s, hosts = sum(parts_s.values()), restart.failed.result.hosts
    ranks = failure["ranks"] or list(range(len(hosts)))
    words = {
        "steps_again": f"for {again or 0:,} steps that were done again",
        "ending": "from the attempt's last step to its end",
        "no_job": "without a job",
        "start_up": "to start up again",
    }
    split = ", ".join(f"{duration(time_s)} {words[part]}" for part, time_s in parts_s.items() if time_s > 0)
    known = restart.resumed.evidence if restart.resumed else AGAIN_UNKNOWN
    least = "" if restart.resumed else "at least "
    saves = " Write checkpoints more often." if 2 * parts_s["steps_again"] > cost_s else ""
    return {
        "category": "calc",
        "ranks": ranks,
        "hosts": list(dict.fromkeys(hosts[rank] for rank in ranks)),
        "start_s": round(restart.from_s - start_s, 4),
        "end_s": round(restart.to_s - start_s, 4),
        "steps": None,
        "performance": 0.0,
        "lost_s": round(cost_s, 6),
        "cause": "restart",
        "share": 1.0,
        "other_causes": [],
        "own_work": False,
        "confidence": "high",
        "evidence": f"The restart took {split}. {known}" if split else known,
        "advice": failure["advice"] + saves,
        "pattern": "stall",
        "job_lost_s": round(cost_s, 6),
        "waiting_s": 0.0,
        "sites": [],
        "functions": [],
        "step_terms_s": None,
        "flame": [],
        "sentence": f"{failure['sentence']} The restart cost {least}{duration(cost_s)}.",
        "terms": None,
        "parts_s": {part: round(time_s, 6) for part, time_s in parts_s.items()},
        "steps_again": again,
    }
