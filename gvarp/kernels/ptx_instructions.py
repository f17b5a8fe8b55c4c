"""What each PTX instruction does to taint. One that is not named here computes its first operand from the others."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

from .program import UNBOUNDED, UNKNOWN, Instruction, Op, Operand, UnreadableError

NAME = r"[A-Za-z_$%][\w$]*"
TYPE_BYTES = {f"{kind}{bits}": bits // 8 for kind in "busf" for bits in (8, 16, 32, 64, 128)} | {
    "bf16": 2, "f16x2": 4, "bf16x2": 4, "pred": 1, "texref": 8, "surfref": 8, "samplerref": 8,
}  # fmt: skip

_GROUP = re.compile(r"\{[^{}]*\}?|\[[^\[\]]*\]?|[^,\s{\[][^,{\[]*")
_TOKEN = re.compile(r"-?[\w$%.]+")
_INTEGER = re.compile(r"-?(?:0[xX][0-9a-fA-F]{1,16}|\d{1,20})U?")
_STACK_ADDRESS = re.compile(r"add\.u64\s+%\w+,\s*%SPL?,\s*(\d{1,9})\s*;")
_STACK_POINTERS = ("%SP", "%SPL")

_NO_EFFECT = {"membar", "fence", "prefetch", "prefetchu", "nanosleep", "pmevent", "brkpt", "sust", "sured", "discard"}
_READS_DEVICE = {"tex", "tld4", "txq", "suld", "suq", "multimem", "tcgen05", "wgmma"}
_DEVICE_SPACES = {"global", "const"}


def operands(text: str) -> tuple[Operand, ...]:
    return tuple([_operand(token) for token in _TOKEN.findall(text)])


def _operand(token: str) -> Operand:
    if token[0] in "-0123456789" and _INTEGER.fullmatch(token):
        return int(token.rstrip("U"), 16 if "x" in token.lower() else 10)
    return token


@lru_cache(maxsize=1 << 17)  # instances of one template repeat most statements
def translate(statement: str) -> Sequence[Instruction]:
    """Any statement but a branch, call or return."""
    head, *rest = statement.replace("[", " [", 1).replace("{", " {", 1).split(None, 1) or [""]
    name, *modifiers = [word.partition("::")[0] for word in head.split(".")]
    groups = _GROUP.findall(rest[0]) if rest else []
    if name in _NO_EFFECT or not groups or (name in ("bar", "barrier") and "red" not in modifiers):
        return ()
    try:
        if name in _READS_DEVICE:
            return _data(groups[0])
        if name == "mbarrier" or "[" not in statement:
            return _arithmetic(name, modifiers, groups)
        return _memory(name, modifiers, groups)
    except (IndexError, ValueError):  # too few operands
        raise UnreadableError(f"cannot read the PTX statement {statement[:80]!r}") from None


def _targets(group: str) -> list[str]:
    return [] if group[0] == "[" else [str(operand) for operand in operands(group) if not isinstance(operand, int)]


def _data(group: str) -> list[Instruction]:
    return [Instruction(Op.DATA, target) for target in _targets(group)]


def _arithmetic(name: str, modifiers: list[str], groups: list[str]) -> list[Instruction]:
    targets, args = _targets(groups[0]), operands(",".join(groups[1:]))
    types = [word for word in modifiers if word in TYPE_BYTES]
    integer = bool(types) and all(word[0] in "usb" and word[1] != "f" for word in types) and "sat" not in modifiers
    if name == "mbarrier":  # waiting is not work
        return [Instruction(Op.COPY, target, (UNKNOWN,)) for target in targets]
    if name == "mov" and len(targets) > 1 and len(args) == 1:
        size = TYPE_BYTES[types[0]] // len(targets)
        return [Instruction(Op.EXTRACT, target, args, lane * size, size) for lane, target in enumerate(targets)]
    if len(targets) != 1:
        several = Instruction(Op.COMPUTE, "<several>", args)
        return [several, *(Instruction(Op.COPY, target, ("<several>",)) for target in targets)]
    target, constant = targets[0], args[-1] if args and isinstance(args[-1], int) else None
    match name, len(args):
        case "mov" | "cvta", 1:
            return [Instruction(Op.POINTER if "global" in modifiers else Op.COPY, target, args)]
        case "mov", 2 | 4 if groups[1][0] == "{":
            size = TYPE_BYTES[types[0]] // len(args)
            lanes = [
                Instruction(Op.INSERT, "<vector>", ("<vector>", arg), n * size, size) for n, arg in enumerate(args)
            ]
            return [Instruction(Op.COPY, "<vector>", (UNKNOWN,)), *lanes, Instruction(Op.COPY, target, ("<vector>",))]
        case "mov", 2 if constant is not None:  # symbol+offset
            return [Instruction(Op.ADD, target, args)]
        case "cvt", 1 if integer:
            return [Instruction(Op.EXTRACT, target, args, 0, min(TYPE_BYTES[word] for word in types))]
        case "add" | "sub", 2 if integer:
            return [Instruction(Op.ADD if name == "add" else Op.SUBTRACT, target, args)]
        case "or", 2:
            return [Instruction(Op.OR, target, args)]
        case "mad", 3 if integer:
            return [Instruction(Op.COMPUTE, "<product>", args[:2]), Instruction(Op.ADD, target, ("<product>", args[2]))]
        case "setp", 2 if integer:
            return [Instruction(Op.COMPARE, target, args)]
        case "selp" | "slct", 3:
            return [Instruction(Op.SELECT, target, (args[2], args[0], args[1]))]
        # Compilers load neighbouring fields at once, and part them with these.
        case "shr", 2 if constant and constant > 0 and constant % 8 == 0:
            return _field(target, args[0], constant // 8, UNBOUNDED)
        case "and", 2 if constant in (0xFF, 0xFFFF, 0xFFFFFFFF):
            return _field(target, args[0], 0, constant.bit_length() // 8)
        case "bfe", 3 if constant in (8, 16, 32) and args[1] in (0, 8, 16, 24, 32, 40, 48, 56):
            return _field(target, args[0], int(args[1]) // 8, constant // 8)
    return [Instruction(Op.COMPUTE, target, args)]


def _field(target: str, source: Operand, offset: int, size: int) -> list[Instruction]:
    return [Instruction(Op.FIELD, target, (source,), offset, size)]


def _memory(name: str, modifiers: list[str], groups: list[str]) -> list[Instruction]:
    position = next((index for index, group in enumerate(groups) if group[0] == "["), len(groups))
    address, *rest = operands(groups[position])
    offset = sum(step for step in rest if isinstance(step, int))
    size = next((TYPE_BYTES[word] for word in modifiers if word in TYPE_BYTES), UNBOUNDED)
    targets = _targets(groups[0]) if position else []
    stored = operands(",".join(group for group in groups[position + 1 :] if group[0] != "["))
    if name == "cp":  # into shared memory, unless its first address is the global one
        copy = [Instruction(Op.DATA, "<copied>"), Instruction(Op.STORE, None, (address, "<copied>"), offset, UNBOUNDED)]
        return copy if [word for word in modifiers if word in ("shared", "global")][:1] == ["shared"] else []
    if not _DEVICE_SPACES.isdisjoint(modifiers):
        return _data(groups[0])
    if name in ("ld", "ldu"):
        loads = [Instruction(Op.LOAD, lane, (address,), offset + n * size, size) for n, lane in enumerate(targets)]
        return sorted(loads, key=lambda load: load.target == address)  # the address must last for all lanes
    if name == "st":
        lanes = enumerate(operands(groups[1]))
        return [Instruction(Op.STORE, None, (address, lane), offset + n * size, size) for n, lane in lanes]
    # Atomics, and the instructions that move a whole matrix.
    size = size if name in ("atom", "red") else UNBOUNDED
    found = [Instruction(Op.LOAD, "<old>", (address,), offset, size)]
    if stored:
        found.append(Instruction(Op.COMPUTE, "<new>", ("<old>", *stored)))
        found.append(Instruction(Op.STORE, None, (address, "<new>"), offset, size))
    return found + [Instruction(Op.COMPUTE, target, ("<old>",)) for target in targets]


class StackFrame:
    """Parts the compiler's one local array into its variables, so that an indexed store stays within its own.

    A variable starts wherever the code takes an address as `add.u64 %rd1, %SP, offset`.
    """

    def __init__(self, body: str) -> None:
        starts = {int(start) for start in _STACK_ADDRESS.findall(body)} if "__local_depot" in body else set()
        self._starts = sorted(starts | {0}) if starts else []

    def allocations(self) -> list[Instruction]:
        return [Instruction(Op.ALLOCATE, f"<stack {start}>") for start in self._starts]

    def rewrite(self, instructions: Sequence[Instruction], statement: str) -> Sequence[Instruction]:
        if not self._starts or "%SP" not in statement:
            return instructions
        return [self._rewrite(instruction) for instruction in instructions]

    def _rewrite(self, instruction: Instruction) -> Instruction:
        op, target, args, offset, size, _ = instruction
        if not args or args[0] not in _STACK_POINTERS or target in _STACK_POINTERS:
            return instruction
        step = args[1] if len(args) == 2 and op in (Op.ADD, Op.OR) else None
        offset = step if isinstance(step, int) else offset if op in (Op.LOAD, Op.STORE) else 0
        start = self._starts[max(bisect_right(self._starts, offset) - 1, 0)]
        if isinstance(step, int):
            return Instruction(Op.ADD, target, (f"<stack {start}>", offset - start))
        offset = offset - start if op in (Op.LOAD, Op.STORE) else instruction.offset
        return Instruction(op, target, (f"<stack {start}>", *args[1:]), offset, size)
