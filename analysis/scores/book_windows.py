"""Books what only single events tell, from the windows of a thinned trace. detect/thinned.py extends it.

Each term is the usual one's name after `window_`. A window's amounts all go into the slot of its end, and
`window_host` and `window_device` are the times that they were measured over. `operations_seen` is all time in
which the GPU's single operations are known, and lies where they do.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind
from ..base.tables import Array, changes, length, take
from ..read.job import NO_NODE, Job
from ..read.window_edges import device_windows
from ..segments.category import Category
from ..segments.sweep import Tile
from .book_calls import MAIN_THREAD, book_overtaken
from .book_device import book_device
from .ledger import Ledger

HOST_TERMS = ("overtaken", "matching")
DEVICE_TERMS = (
    *("on_device", "path_kernels", "path_copies", "unstarted", "device_busy", "device_calls_covered"),
    *("accl_calc_delay", "accl_memcpy_delay", "side_wait", "side_transfer"),
)


class _InWindows(Ledger):
    """Takes the bookings of some terms as far as they lie in the spans, and passes them on to the ledger."""

    def __init__(self, ledger: Ledger, spans: Columns, terms: tuple[str, ...]) -> None:
        """The spans have rank, start_ns and end_ns, and are in that order."""
        super().__init__(ledger.slots, ledger.ranks)
        self._ledger, self._spans, self._terms, self.facts = ledger, spans, terms, ledger.facts

    def book(self, term: str, ranks: Array, start_ns: Ints, end_ns: Ints, amounts: Array | None = None) -> None:
        if term not in self._terms or not len(ranks):
            return
        spans = self._spans
        row = span_of(spans, ranks, start_ns)
        inside_ns = np.minimum(end_ns, spans["end_ns"][row]) - np.maximum(start_ns, spans["start_ns"][row])
        share = np.where(end_ns > start_ns, inside_ns / np.maximum(end_ns - start_ns, 1), inside_ns == 0).clip(0)
        amounts = (end_ns - start_ns if amounts is None else amounts) * share * (spans["rank"][row] == ranks)
        self._ledger.book(f"window_{term}", ranks, spans["end_ns"][row], spans["end_ns"][row], amounts.astype(np.int64))


def span_of(spans: Columns, ranks: Array, time_ns: Ints) -> Ints:
    """The first span of each rank that ends after that time. Where there is none, it is another rank's."""
    count = length(spans)
    order = np.lexsort((np.append(spans["end_ns"], time_ns), np.append(spans["rank"], ranks)))
    before = np.empty(len(order), np.int64)
    before[order] = np.cumsum(order < count)
    return np.minimum(before[count:], count - 1)


def book_window(ledger: Ledger, window: Tile, job: Job) -> None:
    calls, comm = window.block.calls, window.segments[Category.COMM]
    main = take(calls, calls["thread"] == MAIN_THREAD, ("rank", "previous", "enter_ns", "exit_ns"))
    on_device = device_windows(window.block.device) if length(window.block.device) else {}
    if on_device:
        ledger.book("operations_seen", *on_device.values())
    if not length(main):
        return
    firsts = np.flatnonzero((main["previous"] == NO_NODE) | changes(main["rank"]))
    spans = {"rank": main["rank"][firsts], "start_ns": main["enter_ns"][firsts]}
    spans["end_ns"] = np.maximum.reduceat(main["exit_ns"], firsts)
    host = _InWindows(ledger, spans, ("host", "known", "transfer", *HOST_TERMS))
    host.book("host", *spans.values())
    book_overtaken(host, window.block, window.transfers, window.peers)
    known = (comm["thread"] == MAIN_THREAD) & ~comm["unknown_wait"]
    own = take(
        comm,
        known & job.nodes.are(Kind.COMM, Kind.POLL)[comm["node"]],
        ("rank", "start_ns", "end_ns", "waited_ns"),
    )
    host.book("known", own["rank"], own["start_ns"], own["end_ns"])
    host.book("transfer", own["rank"], own["start_ns"] + own["waited_ns"], own["end_ns"])
    if on_device:
        _book_device(ledger, window, spans, on_device, job)


def _book_device(ledger: Ledger, window: Tile, spans: Columns, on_device: Columns, job: Job) -> None:
    """From the start of each GPU window's first operation to the end of its last, as far as the host's calls reach."""
    row = span_of(spans, on_device["rank"], (on_device["start_ns"] + on_device["end_ns"]) // 2)
    host = take(spans, row)
    spans = on_device | {"start_ns": np.maximum(on_device["start_ns"], host["start_ns"])}
    spans["end_ns"] = np.minimum(on_device["end_ns"], host["end_ns"])
    if not length(spans := take(spans, (host["rank"] == spans["rank"]) & (spans["start_ns"] < spans["end_ns"]))):
        return
    seen = _InWindows(ledger, spans, ("device", *DEVICE_TERMS))
    seen.book("device", *spans.values())
    book_device(seen, window, job)
    comm = window.segments[Category.COMM]
    kernels = take(comm, job.nodes.kind[comm["node"]] == Kind.COMM_KERNEL, ("rank", "start_ns", "end_ns", "waited_ns"))
    ready_ns = kernels["start_ns"] + kernels["waited_ns"]
    seen.book("side_wait", kernels["rank"], kernels["start_ns"], ready_ns)
    seen.book("side_transfer", kernels["rank"], ready_ns, kernels["end_ns"])
