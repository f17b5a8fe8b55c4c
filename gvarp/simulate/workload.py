"""How much work each rank has, and the noise on its durations. Neither depends on the slowdowns."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..trace.columns import Ints
from .patterns import round_of
from .scenario import Floats, Scenario

MODE_FACTOR = 3.3  # as on GROMACS's neighbour-search steps
COLD_FACTOR = 3.0
PHASE_FACTORS = (1.0, 1.6, 0.7, 1.3)
NOISE_BLOCK = 256  # resampled noise keeps this many neighbours together, and with them its bursts

_IMBALANCE, _NOISE, SLICES, CLOCKS, EVIDENCE = range(5)


def generator(scenario: Scenario, *purpose: int) -> np.random.Generator:
    """A stream for each purpose, so that a change to one part of a scenario leaves the other parts' draws alone."""
    return np.random.default_rng([scenario.seed, len(purpose), *purpose])


class Work(NamedTuple):
    """Arrays by round, call and rank."""

    scale: Floats  # of the problem, which kernels follow too
    gap_ns: Floats  # the work before the call, as its time at full speed
    cold: Floats  # how much longer that takes while warming up


class Workload:
    """A rank's timeline has two columns per call of a round, entry and return, then two per device operation."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.round = round_of(scenario)
        self.rounds = math.ceil(scenario.steps / self.round.steps)
        self.launches = [row for row, call in enumerate(self.round.calls) if call.device]
        self.columns = 2 * (len(self.round.calls) + len(self.launches))
        self.shares = np.array([call.share for call in self.round.calls])
        self._step_of_call = np.array(self.round.step_of_call)
        self._longest = np.zeros(len(self.shares), bool)
        first_step = self.round.step_of_call.count(0) if self.round.steps > 1 else len(self.shares)
        self._longest[np.argmax(self.shares[:first_step]) + first_step * np.arange(self.round.steps)] = True
        spread = np.linspace(1, 1 + scenario.imbalance, scenario.ranks)
        self._of_rank = generator(scenario, _IMBALANCE).permutation(spread)
        everyone = np.arange(scenario.ranks)
        self._extra = [(extra, np.isin(everyone, scenario.members(extra.ranks))) for extra in scenario.extra_work]

    def phase(self, rounds: Ints) -> Ints:
        return rounds * self.scenario.phases // self.rounds

    def work(self, rounds: Ints, ranks: slice) -> Work:
        scenario = self.scenario
        step = (rounds[:, None] * self.round.steps + self._step_of_call)[:, :, None]
        scale = np.take(PHASE_FACTORS, self.phase(rounds), mode="wrap")[:, None, None] * self._of_rank[ranks]
        for extra, has_it in self._extra:
            done = step / (self.rounds * self.round.steps)
            scale = scale * np.where((extra.begin <= done) & (done < extra.end) & has_it[ranks], extra.factor, 1)
        gap_ns = scale * (self.shares[:, None] * scenario.step_s * 1e9)
        longest = self._longest[:, None]
        if scenario.mode_every:
            gap_ns *= np.where(longest & ((step + 1) % scenario.mode_every == 0), MODE_FACTOR, 1)
        if scenario.checkpoint_every:
            gap_ns += (longest & ((step + 1) % scenario.checkpoint_every == 0)) * scenario.checkpoint_s * 1e9
        cold = np.ones(step.shape)
        if scenario.warmup_steps:
            cold += (COLD_FACTOR - 1) * np.maximum(1 - step / scenario.warmup_steps, 0) ** 2
        return Work(np.broadcast_to(scale, gap_ns.shape), gap_ns, cold)

    def noise(self, first_round: int, rounds: int) -> NDArray[np.float32]:
        """A factor for what leads up to each time, by round, column and rank."""
        scenario, calls = self.scenario, len(self.shares)
        random = generator(scenario, _NOISE, first_round)
        noise = random.standard_normal((rounds, self.columns, scenario.ranks), np.float32)
        # No transfer beats the latency and the bandwidth, so calls only ever take longer.
        np.abs(noise[:, 1 : 2 * calls : 2], out=noise[:, 1 : 2 * calls : 2])
        np.exp(noise * np.float32(scenario.noise), out=noise)
        if scenario.noise_samples is not None:
            factors = np.asarray(scenario.noise_samples, np.float32)
            place = np.arange(rounds * calls)
            starts = random.integers(len(factors), size=(place[-1] // NOISE_BLOCK + 1, scenario.ranks))
            picks = (starts[place // NOISE_BLOCK] + (place % NOISE_BLOCK)[:, None]) % len(factors)
            noise[:, : 2 * calls : 2] = factors[picks].reshape(rounds, calls, -1)
        return noise
