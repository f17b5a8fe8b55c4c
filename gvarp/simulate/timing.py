"""When each call of a round begins and ends, for all ranks and for many rounds at once."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..trace.format import Kind
from .disturbance import RESOURCES, Disturbance
from .patterns import Call, Transfer
from .scenario import Floats
from .workload import Work, Workload

POST_NS = 400.0  # a call that waits for nothing, and the way out of one that does
LAUNCH_NS = 5000.0
DISPATCH_NS = 4000.0
COPY_BYTES_PER_NS = 25.0
FILE_BYTES_PER_NS = 1.0
FILE_LATENCY_NS = 100e3

Noise = NDArray[np.float32]


class Rounds:
    """Times are ns since the job's start, in arrays by round and rank. `lost_ns` is by disturbance and round."""

    def __init__(self, workload: Workload, disturbances: Sequence[Disturbance]) -> None:
        self._workload, self._scenario = workload, workload.scenario
        self._disturbances = disturbances
        self._on: dict[str, list[tuple[int, Disturbance]]] = {}
        for index, disturbance in enumerate(disturbances):
            for resource in RESOURCES[disturbance.cause]:
                self._on.setdefault(resource, []).append((index, disturbance))
        self._everyone = np.arange(self._scenario.ranks)
        self._neighbour = {toward: np.roll(self._everyone, -toward) for toward in (-1, 1)}
        self.lost_ns = np.zeros((len(disturbances), 0))

    def run(self, now: Floats, work: Work, noise: Noise, times: Floats) -> None:
        """Fills `times`, by round, column and rank, for rounds that begin at `now`."""
        calls = self._workload.round.calls
        self.lost_ns = np.zeros((len(self._disturbances), len(now)))
        compute_ns = work.gap_ns * work.cold
        compute_ns *= noise[:, : 2 * len(calls) : 2]
        stream_free, device_column = now, 2 * len(calls)
        for row, call in enumerate(calls):
            now = times[:, 2 * row] = self._spend("compute", now, compute_ns[:, row])
            jitter = noise[:, 2 * row + 1]
            match call.action:
                case "exchange":
                    now = self._exchange(call.transfers, times[:, : 2 * row + 1 : 2], jitter)
                case "collective":
                    now = self._collective(call, now.max(axis=1, keepdims=True), jitter)
                case "write":
                    now = self._spend("file", now, (FILE_LATENCY_NS + call.bytes / FILE_BYTES_PER_NS) * jitter)
                case "synchronize":
                    now = np.maximum(now, stream_free)
            now = self._spend("call", now, (LAUNCH_NS if call.device else POST_NS) * jitter)
            times[:, 2 * row + 1] = now
            if call.device:
                columns = slice(device_column, device_column + 2)
                ready = np.maximum(now, stream_free)
                stream_free = self._device(call, ready, work.scale[:, row], noise[:, columns], times[:, columns])
                device_column += 2

    def after_allreduce(self, last_arrival_ns: float, noise: Noise) -> Floats:
        """When the rounds with this noise would end, had their last rank reached the Allreduce at that time."""
        calls = self._workload.round.calls
        self.lost_ns = np.zeros((len(self._disturbances), len(noise)))
        jitter = noise[:, 2 * len(calls) - 1]
        done = self._collective(calls[-1], np.full((len(noise), 1), last_arrival_ns), jitter)
        return self._spend("call", done, POST_NS * jitter)

    def _spend(self, resource: str, start: Floats, work_ns: NDArray[np.floating]) -> Floats:
        end = start + work_ns
        for index, disturbance in self._on.get(resource, ()):
            ranks = disturbance.ranks
            begun, before = start.take(ranks, axis=1), end.take(ranks, axis=1)
            after = end[:, ranks] = disturbance.finish_ns(begun, before - begun, ranks)
            self.lost_ns[index] += (after - before).sum(axis=1) / len(ranks)
        return end

    def _wire_ns(self, size: int, hops: int = 1) -> float:
        return (hops * self._scenario.latency_s + size / self._scenario.bytes_per_s) * 1e9

    def _exchange(self, transfers: Sequence[Transfer], entries: Floats, jitter: Noise) -> Floats:
        """Messages go by rendezvous: they start when both sides have posted, and hold up both."""
        wire_ns = self._wire_ns(self._scenario.message_bytes) * jitter
        starts = [
            np.maximum(entries[:, -1 - sent], entries[:, -1 - received].take(self._neighbour[toward], axis=1))
            for toward, sent, received, _ in transfers
        ]
        arrivals = [start + wire_ns for start in starts]
        done = self._completed(transfers, entries[:, -1], arrivals)
        for index, disturbance in self._on.get("link", ()):
            for transfer, start, arrival in zip(transfers, starts, arrivals, strict=True):
                senders = np.flatnonzero(disturbance.hits | disturbance.hits[self._neighbour[transfer.toward]])
                begun = start[:, senders]
                arrival[:, senders] = disturbance.finish_ns(begun, arrival[:, senders] - begun, senders)
            before, done = done, self._completed(transfers, entries[:, -1], arrivals)
            self.lost_ns[index] += (done - before)[:, disturbance.ranks].mean(axis=1)
        return done

    def _completed(self, transfers: Sequence[Transfer], done: Floats, arrivals: Sequence[Floats]) -> Floats:
        for transfer, arrival in zip(transfers, arrivals, strict=True):
            if transfer.parity is not None:
                in_chain = self._neighbour[transfer.toward] == self._everyone + transfer.toward
                arrival = arrival * (in_chain & (self._everyone % 2 == transfer.parity))
            done = np.maximum(np.maximum(done, arrival), arrival.take(self._neighbour[-transfer.toward], axis=1))
        return done

    def _collective(self, call: Call, last_arrival: Floats, jitter: Noise) -> Floats:
        """Everyone waits while the data comes together over all links; then each gets the result over its own."""
        half_ns = self._wire_ns(call.bytes, max(1, math.ceil(math.log2(self._scenario.ranks)))) / 2
        gathered = last_arrival + half_ns * jitter[:, :1]
        for index, disturbance in self._on.get("link", ()):
            before = gathered
            gathered = disturbance.finish_ns(last_arrival, before - last_arrival, disturbance.ranks[:1])
            self.lost_ns[index] += (gathered - before)[:, 0]
        return self._spend("link", gathered.repeat(jitter.shape[1], axis=1), half_ns * jitter)

    def _device(self, call: Call, ready: Floats, scale: Floats, noise: Noise, times: Floats) -> Floats:
        assert call.device
        if call.device.kind == Kind.COPY:
            start = ready + DISPATCH_NS * noise[:, 0]
            end = self._spend("copy", start, call.bytes / COPY_BYTES_PER_NS * noise[:, 1])
        else:
            start = self._spend("dispatch", ready, DISPATCH_NS * noise[:, 0])
            end = self._spend("kernel", start, call.device.share * self._scenario.step_s * 1e9 * scale * noise[:, 1])
        times[:, 0], times[:, 1] = start, end
        return end
