"""The state of one kernel's analysis: a frame for each call, and the contents of each variable."""

from dataclasses import dataclass, field

from .ssa import Function
from .values import Span, Value


@dataclass(eq=False)
class Frame:
    function: Function
    name: str
    caller: "Frame | None"
    call_block: int
    arguments: dict[int, Value] = field(default_factory=dict)
    values: dict[int, Value] = field(default_factory=dict)
    callees: dict[tuple[int, str], "Frame"] = field(default_factory=dict)
    guards: int = 0  # what decides whether it is called
    running: bool = False
    last_round: int = -1

    def path(self, block: int) -> list["Site"]:
        """The calls that lead to `block` of this frame, from the kernel's on, and then that block."""
        sites = [(self, block)]
        while (frame := sites[-1][0]).caller:
            sites.append((frame.caller, frame.call_block))
        return sites[::-1]


Site = tuple[Frame, int]


@dataclass
class Variable:
    cells: dict[Span, Value] = field(default_factory=dict)
    writers: dict[Span, dict[Site, int]] = field(default_factory=dict)  # with all that guards each store
    guards: int = 0  # of all the stores
