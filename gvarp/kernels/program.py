"""The form that both front ends produce and the taint analysis reads: blocks of a few kinds of instruction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

from gvarp.errors import GvarpError

Operand = str | int  # a register or symbol, or a constant

UNBOUNDED = 1 << 40  # stands for an offset or size that is not known
RESULT = "<result>"  # the register in which a function leaves what it returns
UNKNOWN = "<unknown>"  # never assigned: a value that no parameter influences, such as a thread's index
DYNAMIC_SHARED = "<dynamic shared memory>"  # all `extern __shared__` arrays start at the same address
LOOP = "<loop>"  # a function that loops as often as its argument says
MAX_PARAMETER_BYTES = 1 << 16  # twice what CUDA allows


class UnreadableError(GvarpError):
    """Device code that cannot be analysed; the message is the reason."""


class Op(IntEnum):
    COPY = auto()  # args[0]
    ADD = auto()  # integers or addresses; args[0] + args[1], where args[1] is at most `size` if that is not 0
    OR = auto()  # compilers add to an aligned address with it
    SUBTRACT = auto()
    COMPARE = auto()  # of two integers or addresses
    COMPUTE = auto()  # any other function of args
    SELECT = auto()  # args[1] or args[2], as args[0] says
    EXTRACT = auto()  # `size` bytes at `offset` in args[0]
    FIELD = auto()  # the same by a shift or mask, which on anything but packed fields is plain arithmetic
    INSERT = auto()  # args[0], with args[1] in the `size` bytes at `offset`
    POINTER = auto()  # args[0], which is known to be an address
    ALLOCATE = auto()  # the address of a new local variable
    LOAD = auto()  # `size` bytes at args[0] + `offset`
    STORE = auto()  # args[1] into `size` bytes at args[0] + `offset`
    DATA = auto()  # something read from device memory
    CALL = auto()  # of the function `name` with args; without a name, of the address args[0] with the other args
    ARGUMENT = auto()  # the function's argument number `offset`
    # Only in SSA form:
    CONSTANT = auto()  # `offset`
    SYMBOL = auto()  # the address of `name`
    PHI = auto()  # one of the first `size` args, as the other args say


class Instruction(NamedTuple):
    op: Op
    target: str | None
    args: tuple[Operand, ...] = ()
    offset: int = 0
    size: int = 0
    name: str = ""


@dataclass
class Block:
    """A block that has no successors and does not return ends in a trap."""

    instructions: list[Instruction] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    condition: Operand = UNKNOWN  # chooses among the successors
    returns: bool = False


class Parameter(NamedTuple):
    size: int
    in_memory: bool  # the argument is the address of the parameter's bytes, not their value


class Module(Protocol):
    """One translation unit. Functions are translated on demand, since most need never be."""

    def kernels(self) -> Sequence[str]: ...

    def parameters(self, kernel: str) -> list[Parameter]: ...

    def may_loop(self, kernel: str) -> bool:
        """False only if the kernel has neither a loop nor a call."""

    def blocks(self, function: str) -> list[Block] | None:
        """The function's code, entry first, or None if it is defined elsewhere."""

    def indirect_targets(self, argument_count: int) -> list[str]:
        """The functions whose address is taken, and which take that many arguments."""

    def variable(self, symbol: str) -> str | None:
        """The variable that the symbol names, if its contents are followed, as those of shared memory are."""

    def is_global(self, symbol: str) -> bool: ...


class Field(NamedTuple):
    param: int
    offset: int
    size: int


class Verdict(NamedTuple):
    critical: tuple[Field, ...] = ()
    data_dependent: bool = False
    unseen: tuple[str, ...] = ()  # functions that it calls, whose code is not in the module


class Budget:
    """Bounds the work on one kernel, so that no input can make the analysis run for long."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise UnreadableError("its code is too large or tangled to analyse; if it was built with -G, try without")
