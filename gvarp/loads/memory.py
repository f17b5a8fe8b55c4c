"""Takes memory bandwidth and shared cache, by copying each half of a large buffer to the other."""

import itertools
from collections.abc import Callable

from gvarp.loads import Setting

STEP_BYTES = 4 << 20
# Together the workers outgrow a usual last-level cache; each outgrows its own share of it, however many there are.
TOTAL_BYTES = 256 << 20
MIN_WORKER_BYTES = 32 << 20


def prepare(setting: Setting) -> Callable[[], object]:
    blocks = max(TOTAL_BYTES // setting.workers, MIN_WORKER_BYTES) // STEP_BYTES
    # Not zeros: untouched pages would all be one physical page, which the cache holds.
    buffer = memoryview(bytearray(b"\x5a") * (blocks * STEP_BYTES))
    parts = [buffer[block * STEP_BYTES : (block + 1) * STEP_BYTES] for block in range(blocks)]
    pairs = itertools.cycle(zip(parts, parts[blocks // 2 :] + parts[: blocks // 2], strict=True))

    def step() -> None:
        target, source = next(pairs)
        target[:] = source

    return step
