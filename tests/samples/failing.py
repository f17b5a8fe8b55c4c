"""The program behind format3-python/: `jsirun --run-id sample -- python3 -S failing.py`."""

import ctypes


class Model:
    def forward(self):
        return sum(range(1_000_000))


tracer = ctypes.CDLL(None)
for _ in range(30):
    tracer.gvarp_region_begin(b"step", ctypes.c_int64(0))
    Model().forward()
    tracer.gvarp_region_end()
raise ValueError("bad sample")
