"""What a probe prints."""

from typing import Any

import numpy as np

from ..noise import spread
from .words import ranks_text, size_text, table_lines

_MOST_OUTLIERS = 20
_MOST_NAMES = 3
_HEADLINE = ("gpu", "cpu", "gpu_driver", "container", "mpi", "nccl", "torch", "blas")


def report_lines(record: dict[str, Any]) -> list[str]:
    settings, ranks, measurements = record["settings"], record["ranks"], record["measurements"]
    hosts = len({rank["host"] for rank in ranks})
    lines = [
        f"{len(ranks)} rank{'s' * (len(ranks) > 1)} on {hosts} host{'s' * (hosts > 1)}, device {settings['device']}, "
        f"backend {settings['backend']}: {settings['rounds']} rounds in {record['duration_s']:.0f} s"
    ]
    lines += [f"  {name}: {', '.join(values)}" for name in _HEADLINE if (values := record["environment"].get(name))]
    if local := [_local_row(entry) for entry in measurements if "group" not in entry]:
        header = ["per rank", "median", "unit", "noise", "slowest", "on rank"]
        lines += ["", *table_lines([header, *local], left=(0, 2))]
    if shared := [_collective_row(entry) for entry in measurements if "group" in entry]:
        header = ["collective", "group", "size", "median us", "p99 us", "noise", "algbw GB/s", "busbw GB/s"]
        lines += ["", *table_lines([header, *shared], left=(0, 1))]
    outliers = record["outliers"]
    lines += ["", *map(_outlier_line, outliers[:_MOST_OUTLIERS])]
    if len(outliers) > _MOST_OUTLIERS:
        lines.append(f"{len(outliers) - _MOST_OUTLIERS} more stand out; the file of -o has them all.")
    if not outliers:
        has_peers = any(len(entry["samples"]) > 1 for entry in measurements)
        lines.append(
            "No rank stands out from its peers." if has_peers else "Nothing measured has peers to stand out from."
        )
    return lines


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.4g}" if value >= 0.001 else f"{value:.1e}"


def _noise(entry: dict[str, Any]) -> str:
    return f"{np.median(spread(entry['samples'])[1]):.1%}"


def _local_row(entry: dict[str, Any]) -> list[str]:
    rates = spread(entry["samples"])[0]
    slowest = [_number(rates.min()), str(rates.argmin())]
    return [entry["name"], _number(entry["median"]), entry["unit"], _noise(entry), *slowest]


def _collective_row(entry: dict[str, Any]) -> list[str]:
    size = entry["bytes"]
    return [
        *(entry["task"], f"{entry['group']} ({entry['members']})", size_text(size) if size else ""),
        *(_number(entry["median"]), _number(entry["p99_us"]), _noise(entry)),
        *(_number(entry[name]) if size else "" for name in ("algbw_gb_s", "busbw_gb_s")),
    ]


def _first_few(names: list[str], separator: str) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return separator.join(names[:_MOST_NAMES]) + more


def _outlier_line(outlier: dict[str, Any]) -> str:
    ranks, hosts = ranks_text(outlier["ranks"]), _first_few(outlier["hosts"], ", ")
    who = f"host {hosts} ({ranks})" if outlier["whole_host"] else f"{ranks} on {hosts}"
    slowdowns = [f"{slowdown:.2f}x in {name}" for name, slowdown in outlier["slowdowns"].items()]
    return f"Slower than its peers: {who}: {_first_few(slowdowns, '; ')}"
