"""The four categories of segments. Each has a table of its own, and a heatmap."""

from enum import IntEnum

from ...trace.columns import Columns


class Category(IntEnum):
    CALC = 0
    COMM = 1
    ACCL_CALC = 2
    ACCL_MEMCPY = 3

    @property
    def label(self) -> str:
        return self.name.lower()


Segments = dict[Category, Columns]
