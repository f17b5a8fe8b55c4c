"""PyTorch's threads take turns and sleep in between, which must neither hide a stall nor look like one."""

import numpy as np
import pytest

import gvarp
from gvarp.analysis.read import job
from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind
from gvarp.trace.writer import TraceWriter

MS = 10**6
STEPS, STALLED, STALL_MS = 600, range(250, 330), 150


def write_rank(directory, rank):
    """Rank 1 stalls in its loader, and rank 0 waits as long in a synchronization. A watchdog queries ten times a
    second, and a prefetcher launches one copy per step."""
    stall_ms = STALL_MS * np.isin(np.arange(STEPS), STALLED)
    begin_ms = 1000 + np.cumsum(20 + stall_ms) - (20 + stall_ms)
    loaded_ms, end_ms = begin_ms + 4 + stall_ms * (rank == 1), begin_ms + 20 + stall_ms
    with TraceWriter(directory, Properties(pid=rank, rank=rank, size=2, rank_source="nccl")) as writer:

        def calls(kind, name, enter_ms, exit_ms=None):
            enter_ns = (enter_ms * MS).astype(int)
            exit_ns = enter_ns + 1000 if exit_ms is None else exit_ms * MS
            return np.array([enter_ns, exit_ns, np.full(len(enter_ns), writer.node(kind, name))])

        threads = [
            [
                calls(Kind.LAUNCH, "forward", loaded_ms),
                calls(Kind.LAUNCH, "loss", loaded_ms + 4),
                calls(Kind.LAUNCH, "update", loaded_ms + 12),
                calls(Kind.WAIT, "synchronize", loaded_ms + 13, end_ms),
            ],
            [calls(Kind.LAUNCH, f"backward {at_ms}", loaded_ms + at_ms) for at_ms in (5, 8, 11)],
            [calls(Kind.WAIT, "query", np.arange(begin_ms[0], end_ms[-1], 100) + 0.5)],
            [calls(Kind.LAUNCH, "prefetch", loaded_ms - 0.1)],
        ]
        for second in range(end_ms[-1] // 1000 + 1):
            for thread, parts in enumerate(threads):
                rows = np.hstack(parts)
                rows = rows[:, np.argsort(rows[0])]
                rows = rows[:, rows[1] // (1000 * MS) == second]
                writer.write_calls(dict(zip(("enter_ns", "exit_ns", "node"), rows, strict=True)), thread=thread)


@pytest.mark.parametrize("block_rows", [job.BLOCK_ROWS, 500])
def test_only_the_starved_rank_is_blamed(tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr(job, "BLOCK_ROWS", block_rows)
    for rank in range(2):
        write_rank(tmp_path, rank)
    result = gvarp.open_trace(tmp_path).analyze()
    (finding,) = result.summary["findings"]
    assert (finding["category"], finding["ranks"]) == ("calc", [1])
    assert finding["lost_s"] == pytest.approx(len(STALLED) * STALL_MS / 1000, rel=0.05)
    assert np.nanmin(result.heat["calc"][0]) > 0.9
