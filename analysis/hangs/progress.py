"""How far each rank has got, and how long its pauses usually are."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...trace.columns import Ints
from ...trace.format import Kind
from ..base.tables import changes, length
from ..read.blocks import DEVICE_THREAD, Block
from ..read.job import NO_NODE

# A rank is in its main loop once it has made one call this often. What it did before says nothing about its pace.
LOOP_REPEATS = 8
NOTABLE_PAUSE_NS = 500_000_000


@dataclass
class Thread:
    progress_ns: int  # when it last finished a call other than a poll
    node: int = NO_NODE
    exit_ns: int = 0


@dataclass
class Progress:
    """Of one rank."""

    threads: dict[int, Thread] = field(default_factory=dict)
    device_ns: int = 0
    loop_ns: int | None = None  # when its first phase ended
    usual_ns: int = 0
    slept_ns: int = 0
    skipped: bool = False  # --keep-last removed some of its calls before they were read
    early_calls: Counter[int] = field(default_factory=Counter)

    @property
    def last_ns(self) -> int:
        return max([self.device_ns, *(thread.progress_ns for thread in self.threads.values())])

    def take_back(self, since_ns: int) -> None:
        """Forgets the progress since then, and the pause that it ended."""
        self.device_ns, self.usual_ns = min(self.device_ns, since_ns), 0
        for thread in self.threads.values():
            thread.progress_ns = min(thread.progress_ns, since_ns)

    def check_calls(self, number: int, began_ns: Ints, exit_ns: Ints) -> None:
        """`began_ns` is when the gap before each call began."""
        before_ns = self.threads[number].exit_ns if number in self.threads else began_ns[0]
        self.skipped |= bool(began_ns[0] != before_ns or (began_ns[1:] != exit_ns[:-1]).any())

    def add_calls(self, number: int, nodes: Ints, exit_ns: Ints, progressed: np.ndarray) -> None:
        thread = self.threads.setdefault(number, Thread(int(exit_ns[0])))
        thread.node, thread.exit_ns = int(nodes[-1]), int(exit_ns[-1])
        steps_ns = exit_ns[progressed]
        if not len(steps_ns):
            return
        if self.loop_ns is None:
            self._find_loop(nodes[progressed], steps_ns)
        if self.loop_ns is not None:
            within_ns = np.maximum(np.concatenate(([thread.progress_ns], steps_ns)), self.loop_ns)
            self.usual_ns = max(self.usual_ns, int((within_ns[1:] - within_ns[:-1]).max()))
        thread.progress_ns = int(steps_ns[-1])

    def _find_loop(self, nodes: Ints, exit_ns: Ints) -> None:
        for node, time_ns in zip(nodes, exit_ns, strict=True):
            self.early_calls[node] += 1
            if self.early_calls[node] >= LOOP_REPEATS:
                self.loop_ns = int(time_ns)
                self.early_calls.clear()
                return


class Progresses(defaultdict[int, Progress]):
    """By rank."""

    def __init__(self) -> None:
        super().__init__(Progress)

    def observe(self, block: Block, kinds: np.ndarray, may_skip: bool) -> None:
        """`kinds` has each node's. With `may_skip`, each call is checked to follow the one before."""
        calls, device, samples = block.calls, block.device, block.samples
        progressed = kinds[calls["node"]] != Kind.POLL
        firsts = np.flatnonzero(changes(calls["rank"], calls["thread"])).tolist()
        for first, end in zip(firsts, [*firsts[1:], length(calls)], strict=False):
            if (thread := int(calls["thread"][first])) != DEVICE_THREAD:
                if may_skip:
                    began_ns = calls["enter_ns"][first:end] - calls["gap_ns"][first:end]
                    self[int(calls["rank"][first])].check_calls(thread, began_ns, calls["exit_ns"][first:end])
                own = calls["node"][first:end], calls["exit_ns"][first:end], progressed[first:end]
                self[int(calls["rank"][first])].add_calls(thread, *own)
        firsts = np.flatnonzero(changes(device["rank"])).tolist()
        ends_ns = np.maximum.reduceat(device["start_ns"] + device["duration_ns"], firsts)
        for rank, end_ns in zip(device["rank"][firsts].tolist(), ends_ns.tolist(), strict=True):
            self[rank].device_ns = max(self[rank].device_ns, end_ns)
        for row in np.flatnonzero((samples["span_ns"] >= NOTABLE_PAUSE_NS) & (samples["at_return"] == 0)):
            call = samples["call"][row]
            progress = self[int(calls["rank"][call])]
            if progress.loop_ns is not None and calls["enter_ns"][call] > progress.loop_ns:
                slept_ns = samples["span_ns"][row] - samples["cpu_ns"][row] - max(samples["queue_ns"][row], 0)
                progress.slept_ns = max(progress.slept_ns, int(slept_ns))
