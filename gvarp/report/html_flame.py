"""A differential flame graph: the sampled stacks of a slow step, as a tree that knows the usual step's too."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

LEAST_SHARE = 0.005  # of the whole; a narrower frame could not be seen
MAX_DEPTH = 40  # a deeper stack loses frames from its middle
_CHAIN_SHARE = 0.98  # a frame whose time nearly all lies in one callee tells nothing new
_LONGEST_CHAIN = 4
_START_UP, _START_UP_DEPTH = re.compile(r"__libc_start|libc[-.]"), 3


@dataclass
class Frame:
    name: str
    place: str = ""
    kind: str = "function"  # or "line" within one, or "chain" for several callers in one row
    usual_s: float = 0
    slow_s: float = 0
    callees: dict[tuple[str, str, str], "Frame"] = field(default_factory=dict)
    lines_s: dict[int, float] = field(default_factory=dict)

    @property
    def grown(self) -> float:
        """The share of its width that the usual step does not have; negative if that had more."""
        return (self.slow_s - self.usual_s) / max(self.slow_s, self.usual_s, 1e-300)

    def callee(self, name: str, place: str, kind: str) -> "Frame":
        return self.callees.setdefault((name, place, kind), Frame(name, place, kind))


def flame_graph(stacks: Iterable[Mapping[str, Any]]) -> Frame | None:
    """From a finding's `flame`. Widths are the slow step's, and the callee that grew most comes first."""
    root = Frame("all sampled code")
    for entry in stacks:
        frames, path = _told_apart(entry["stack"]), [root]
        for frame in frames if len(frames) <= MAX_DEPTH else _without_middle(frames):
            path.append(path[-1].callee(frame["function"], frame.get("file") or "", frame.get("kind", "function")))
            if line := frame.get("line"):
                path[-1].lines_s[line] = path[-1].lines_s.get(line, 0) + entry["slow_s"]
        if frames and frames[-1].get("line") and path[-1].place:
            path.append(path[-1].callee(f"{path[-1].place}:{frames[-1]['line']}", "", "line"))
        for node in path:
            node.usual_s += entry["usual_s"]
            node.slow_s += entry["slow_s"]
    if root.slow_s <= 0:
        return None
    _tidy(root, LEAST_SHARE * root.slow_s)
    _fold_chains(root)
    return root


def _told_apart(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A recursion takes one row. So do the frames of a library without symbols, which all have the library's name.

    The frames that start every program are left out.
    """
    start_up = [depth for depth, frame in enumerate(frames[:_START_UP_DEPTH]) if _START_UP.match(frame["function"])]
    frames = frames[start_up[-1] + 1 :] if any("__libc_" in frames[depth]["function"] for depth in start_up) else frames
    return [
        [*alike][-1] for _, alike in itertools.groupby(frames, lambda frame: (frame["function"], frame.get("file")))
    ]


def _without_middle(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    half = MAX_DEPTH // 2
    return [*frames[: half - 1], {"function": "further callers", "kind": "chain"}, *frames[-half:]]


def _tidy(frame: Frame, least_s: float) -> None:
    if frame.lines_s and frame.place:
        frame.place += f":{max(frame.lines_s, key=frame.lines_s.__getitem__)}"
    wide = [item for item in frame.callees.items() if item[1].slow_s >= least_s]
    frame.callees = dict(sorted(wide, key=lambda item: item[1].usual_s - item[1].slow_s))
    for callee in frame.callees.values():
        _tidy(callee, least_s)


def _only_callee(frame: Frame) -> Frame | None:
    callees = list(frame.callees.values())
    alone = len(callees) == 1 and callees[0].kind != "line" and callees[0].slow_s >= _CHAIN_SHARE * frame.slow_s
    return callees[0] if alone else None


def _fold_chains(frame: Frame) -> None:
    """A framework's layers would fill the screen. Of a long chain, the first frame and the last two keep their rows."""
    chain = [frame]
    while callee := _only_callee(chain[-1]):
        chain.append(callee)
    if len(chain) > _LONGEST_CHAIN:
        folded, kept = chain[1:-2], chain[-2]
        names = " › ".join(link.name for link in folded)
        row = Frame(names, "", "chain", folded[0].usual_s, folded[0].slow_s, {("", "", ""): kept})
        frame.callees = {("", "", ""): row}
    for callee in chain[-1].callees.values():
        _fold_chains(callee)
