"""The last resort where only collectives of all hosts were slow, and no counter tells why.

A slow link delays every member, but a host that receives slowly ends after all others. So may the next host in a ring
after one that sends slowly, which is why this is only a hint.
"""

import numpy as np
import pandas as pd

from ...trace.columns import Columns
from ..base.spans import Spans
from ..base.words import duration
from .clues import IN
from .signs import Sign
from .timed import divide

_NOTABLE = 0.2  # of the time that each collective lost
_APART = 6  # times the median distance among the hosts, which is four standard deviations
_FEWEST_HOSTS = 4  # for each that stands out


def late_members(table: Columns, slow: Spans, usual: Spans) -> list[Sign]:
    frame = pd.DataFrame(table)
    now, before = (
        frame[rows].groupby(["pattern", "host"])[["count", "time_ns"]].sum() for rows in divide(table, slow, usual)
    )
    lost_ns = (now["time_ns"] / now["count"] - before["time_ns"] / before["count"]).dropna()
    if lost_ns.empty:
        return []
    count, common_ns = now["count"][lost_ns.index], lost_ns.groupby("pattern").transform("median")
    late_ns = ((lost_ns - common_ns) * count).groupby("host").sum() / count.groupby("host").sum()
    bar_ns = max(_NOTABLE * abs(np.average(common_ns, weights=count)), _APART * late_ns.abs().median())
    odd = late_ns[late_ns > bar_ns]
    if _FEWEST_HOSTS * len(odd) > len(late_ns):
        return []
    return [
        Sign(host, IN, "", f"left each collective {duration(by_ns / 1e9)} after the other hosts")
        for host, by_ns in zip(odd.index.tolist(), odd.tolist(), strict=True)
    ]
