"""Simulated traces with evidence that is odd but valid, as real machines and real mishaps leave it."""

from pathlib import Path
from unittest.mock import patch

import numpy as np

from gvarp.simulate import Scenario, Slowdown, simulate
from gvarp.trace.definitions import Frame, PythonFrame
from gvarp.trace.files import Pending
from gvarp.trace.format import ALL_COUNTED, PEER_NONE, Activity, Kind, Role
from gvarp.trace.writer import TraceWriter

ODDITIES = ("unbound", "gap", "uncounted gap", "killed", "hung", "capped", "cut", "missing", "no calls", "evidence")
CAUSES = ("cpu_contention", "cpu_slow", "blocked", "memory", "network")


def write_odd_trace(directory: Path, seed: int) -> dict[int, set[str]]:
    """Returns what is odd about each rank. Everything follows from the seed."""
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    ranks, pattern, steps = (
        one_of(1, 2, 2, 3, 6),
        one_of("halo", "collective", "pipeline", "gpu"),
        one_of(2, 8, 60, 200, 200),
    )
    step_s, causes = one_of(0.001, 0.02, 0.5), CAUSES + ("gpu_slow", "gpu_contention", "transfer") * (pattern == "gpu")
    slowdowns = [
        Slowdown(
            one_of(*causes),
            one_of(None, [random.integers(ranks)]),
            *np.sort(random.uniform(0, 1.3 * steps * step_s, 2)),
        )
        for _ in range(one_of(0, 1, 1, 2))
    ]
    kinds = {"counters": one_of(False, False, True), "samples": one_of(True, True, False), "phases": one_of(1, 1, 2)}
    machine = {"ranks_per_host": one_of(1, 2, 8), "clock_skew_s": one_of(0, 0.01), "imbalance": one_of(0, 0, 0.5)}
    scenario = Scenario(ranks, pattern, steps, step_s, seed, slowdowns, chunk_s=steps * step_s / 7, **kinds, **machine)
    everywhere = {oddity for oddity in ODDITIES if random.random() < 0.06}
    odd = {rank: everywhere | {oddity for oddity in ODDITIES if random.random() < 0.3 / ranks} for rank in range(ranks)}
    with patch("gvarp.simulate.recorder.TraceWriter", lambda *given, **keys: OddWriter(odd, random, *given, **keys)):
        simulate(directory, scenario)
    return odd


class OddWriter(TraceWriter):
    """Takes a rank's calls in one piece, as the simulator gives them for a short run."""

    def __init__(self, odd, random, directory, properties, **keys):
        self.odd, self.random, self.end_ns, self.pending = odd[properties.rank], random, np.inf, []
        if "unbound" in self.odd:
            properties.cpus = self.one_of([], [4, 5, 6, 7], list(range(64)))
        if "evidence" in self.odd:
            properties.evidence = ["reference", "threads", "intruders", "files"]
        super().__init__(directory, properties, **keys)

    def one_of(self, *choices, size=None):
        return self.random.choice(choices, size) if size else choices[self.random.integers(len(choices))]

    def write_calls(self, calls, operations=None, samples=None, counters=None, thread=0):
        count = len(calls["node"])
        kept = np.full(count, "no calls" not in self.odd)
        if self.odd & {"killed", "hung", "capped"}:
            last = self.random.integers(count)
            kept[last:], self.end_ns = False, calls["enter_ns"][last]
            self.pending = [Pending(0, int(calls["node"][last]), int(self.end_ns), 1, PEER_NONE)]
        if "unbound" in self.odd and samples:
            samples["cpu"] = self.one_of(-1, 0, 5, 200, size=len(samples["boundary"]))
            samples["queue_ns"] = self.one_of(samples["queue_ns"], np.array(-1))
        tables = [
            {k: np.broadcast_to(v, t[by].shape) for k, v in t.items()} if t else None
            for t, by in ((operations, "call"), (samples, "boundary"), (counters, "call"))
        ]
        if self.odd & {"gap", "uncounted gap"}:
            tables[0] = self.lose(calls, tables[0], kept)
        row = np.cumsum(kept) - 1
        for at, (name, each) in enumerate((("call", 1), ("boundary", 2), ("call", 1))):
            if tables[at]:
                own = {column: values[kept[tables[at][name] // each]] for column, values in tables[at].items()}
                tables[at] = own | {name: row[own[name] // each] * each + own[name] % each} if len(own[name]) else None
        super().write_calls({name: values[kept] for name, values in calls.items()}, *tables)
        if "evidence" in self.odd and kept.any():
            self.write_odd_evidence(int(calls["enter_ns"][0]), int(calls["exit_ns"][kept][-1]), calls["node"])

    def lose(self, calls, operations, kept):
        """Makes one row of some calls, between two moments without an open request."""
        role, call = operations["role"], operations["call"]
        posts = (role >= Role.POST_SEND) & (role <= Role.POST_OTHER)
        balance = np.bincount(call, 1 * posts - (role == Role.COMPLETE), len(kept)).cumsum()
        first, last = np.sort(self.random.choice(np.flatnonzero(balance == 0), 2)) + np.array([1, 0])
        if first > last or not kept[last]:
            return operations
        calls["node"][first], calls["exit_ns"][first] = self.node(Kind.LOST, "lost"), calls["exit_ns"][last]
        kept[first + 1 : last + 1] = False
        lost, counted = (call >= first) & (call <= last), "gap" in self.odd
        begins = lost & (role <= Role.POST_OTHER) & ((role - 1) % 4 + 1 <= Role.COLLECTIVE) & counted
        skipped = {name: values[begins] for name, values in operations.items()}
        skipped |= {"role": (skipped["role"] - 1) % 4 + Role.SKIPPED_SEND, "bytes": np.ones(begins.sum(), int)}
        row = {"role": Role.LOST, "peer": ALL_COUNTED if counted else PEER_NONE, "tag": last - first + 1}
        parts = {
            name: [values[call < first], skipped[name], [row.get(name, 0)], values[call > last]]
            for name, values in operations.items()
        }
        operations = {name: np.concatenate(own) for name, own in parts.items()}
        operations["call"][len(parts["call"][0]) :][: begins.sum() + 1] = first
        return operations

    def write_odd_evidence(self, from_ns, to_ns, nodes):
        rows = 40
        span_ns = (to_ns - from_ns) // rows
        spans = {"time_ns": from_ns + span_ns * np.arange(1, rows + 1), "span_ns": span_ns}

        def each(*choices):
            return self.one_of(self.one_of(*choices, size=rows), self.one_of(*choices))

        def times(*names):
            return {name: each(-1, 0, 0, span_ns // 2, span_ns, 3 * span_ns) for name in names}

        label = each(0, *(self.label(text) for text in ("sleep", "socket", "/data/x.h5", "/data/*", "")))
        threads = {
            "tid": each(0, 7, 8),
            "thread": each(-1, 0, 3),
            "cpu": each(-1, 0, 5, 200),
            "allowed": each(-1, 1, 64),
        }
        process = {
            "quota_millicores": each(0, 500),
            "resident_bytes": each(-1, 0, 1 << 33),
            "major_faults": each(-1, 0, 999),
        }
        task = each(self.task(0, "gone"), self.task(1000, "app", True), self.task(9, ""))
        activities = {
            "start_ns": spans["time_ns"] - span_ns,
            "duration_ns": each(0, span_ns // 3, span_ns),
            "label": label,
        }
        activities |= {
            "kind": each(*Activity),
            "thread": each(-1, 0, 0, 3),
            "node": each(0, nodes[0]),
            "bytes": each(0, 99),
        }
        stacks = [
            self.stack([frame]) for frame in (Frame("", "", 1), Frame("/gone", "ab", 64), PythonFrame("f", "", 0))
        ]
        self.write_evidence(
            spans | threads | times("queue_ns") | {"cpu_ns": each(0, span_ns), "label": label},
            spans | process | times("throttled_ns", "steal_ns", "interrupt_ns", "stopped_ns"),
            spans | {"cpu": each(0, 5, 200), "task": task, "cpu_ns": each(0, span_ns)},
            activities,
            stack_samples=spans | {"stack": each(*stacks), "whose": each(1, 1, 2, 3), "blocked": each(0, 1), "tid": 7},
        )

    def write_device(self, rows=None, samples=None):
        if "no calls" not in self.odd:
            ended = rows["start_ns"] + rows["duration_ns"] < self.end_ns
            super().write_device({name: np.broadcast_to(v, ended.shape)[ended] for name, v in rows.items()})

    def close(self, state="ended"):
        if self.pending and "no calls" not in self.odd:
            stood_ns = self.one_of(0, 30 * 10**9) * ("hung" in self.odd)
            state, pending = "capped" if "capped" in self.odd else "running", self.pending * ("hung" in self.odd)
            super().close(state, pending, int(self.end_ns) + stood_ns)
        super().close(state)
        if "cut" in self.odd:
            self.path.write_bytes(self.path.read_bytes()[: int(self.path.stat().st_size * self.random.random())])
        if "missing" in self.odd:
            self.path.unlink()
