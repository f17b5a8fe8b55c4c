"""What each LLVM instruction does to taint. One that is not named here computes its result from its operands."""

from .llvm_syntax import MAX_NESTING, Cursor, Type, is_integer, symbol_name
from .program import LOOP, UNBOUNDED, UNKNOWN, Instruction, Op, Operand

GLOBAL_SPACE = 1  # on both targets

_CASTS = {"bitcast", "addrspacecast", "ptrtoint", "ptrtoaddr", "inttoptr", "zext", "sext", "freeze"}
_EXPRESSIONS = _CASTS | {"getelementptr", "trunc", "add", "sub", "mul", "shl", "and", "or", "xor", "select", "icmp"}
_LITERALS: dict[str, Operand] = {
    "true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": UNKNOWN, "poison": UNKNOWN, "none": UNKNOWN,
}  # fmt: skip
_BINARY = {"add": Op.ADD, "or": Op.OR, "sub": Op.SUBTRACT, "icmp": Op.COMPARE}
_NO_EFFECT = ("llvm.dbg.", "llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.invariant.")
# These point at the launch's geometry, which is not device data.
_LAUNCH_POINTERS = ("llvm.amdgcn.dispatch.ptr", "llvm.amdgcn.implicitarg.ptr", "llvm.amdgcn.queue.ptr")
_READS_DEVICE = (
    "llvm.nvvm.ldg.", "llvm.nvvm.ldu.", "llvm.nvvm.tex.", "llvm.nvvm.tld4.", "llvm.nvvm.suld.", "llvm.amdgcn.image.",
    "llvm.amdgcn.raw.", "llvm.amdgcn.struct.", "llvm.amdgcn.global.", "llvm.masked.", "__ockl_image_", "__nv_tex",
)  # fmt: skip
_ATOMICS = ("llvm.nvvm.atomic.", "llvm.amdgcn.atomic.", "llvm.amdgcn.flat.atomic.", "__ockl_atomic_")


class Translator:
    """Reads from `cursor`, and appends to `instructions`."""

    def __init__(self, cursor: Cursor, instructions: list[Instruction]) -> None:
        self.cursor, self.instructions = cursor, instructions
        self._depth = 0

    def emit(self, op: Op, target: str, *args: Operand, offset: int = 0, size: int = 0, name: str = "") -> str:
        self.instructions.append(Instruction(op, target, args, offset, size, name))
        return target

    def _store(self, address: Operand, value: Operand, size: int) -> None:
        self.instructions.append(Instruction(Op.STORE, None, (address, value), 0, size))

    def _temporary(self) -> str:
        return f"<{self.cursor.position} {self._depth}>"

    def typed_value(self) -> tuple[Type, Operand]:
        return self.cursor.next_type(), self.value()

    def _operands(self) -> list[tuple[Type, Operand]]:
        found = [self.typed_value()]
        while self.cursor.peek(1) != "align" and self.cursor.another():
            found.append(self.typed_value())
        return found

    def value(self) -> Operand:
        """The value after any attributes."""
        cursor = self.cursor
        while True:
            token = cursor.peek()
            if token[:1] in ("%", "@"):
                return cursor.take()
            if token in _LITERALS:
                return _LITERALS[cursor.take()]
            if is_integer(token):
                return cursor.number()
            if token in _EXPRESSIONS:
                return self._expression()
            if token in ("splat", "blockaddress"):
                cursor.take()
            if token in ("splat", "blockaddress") or token[:1] in "{[<!-0123456789" or token.startswith('c"'):
                return " ".join(cursor.group())  # a constant, which like a symbol has no taint
            cursor.skip_attribute()

    def _expression(self) -> Operand:
        cursor, opcode = self.cursor, self.cursor.take()
        while cursor.peek() != "(":
            if cursor.take() == "inrange":
                cursor.group()
        start, self._depth = cursor.position, self._depth + 1
        if self._depth > MAX_NESTING:
            raise cursor.error()
        found: Operand = UNKNOWN
        cursor.take()
        if opcode == "getelementptr":
            found = self._address(self._temporary())
        elif opcode in _CASTS:
            found = self.typed_value()[1]
        cursor.position, self._depth = start, self._depth - 1
        cursor.group()
        return found

    def instruction(self, opcode: str, target: str) -> None:
        cursor = self.cursor
        match opcode:
            case "fence":
                pass
            case "alloca":
                self.emit(Op.ALLOCATE, target, size=cursor.next_type().size)
            case "load":
                loaded = cursor.next_type()
                cursor.expect(",")
                pointer, address = self.typed_value()
                if pointer.space == GLOBAL_SPACE:
                    self.emit(Op.DATA, target)
                elif loaded.space is None:
                    self.emit(Op.LOAD, target, address, size=loaded.size)
                else:
                    self.emit(Op.POINTER, target, self.emit(Op.LOAD, "<pointer>", address, size=loaded.size))
            case "store":
                (stored, value), (pointer, address) = self._at_least(2)[:2]
                if pointer.space != GLOBAL_SPACE:
                    self._store(address, value, stored.size)
            case "atomicrmw" | "cmpxchg":
                self._atomic(target, self._at_least(2))
            case "getelementptr":
                self._address(target)
            case "call" | "tail" | "musttail" | "notail":
                self._call(target)
            case "select":
                self.emit(Op.SELECT, target, *(value for _, value in self._at_least(3)))
            case "trunc":
                source, value = self.typed_value()
                cursor.expect("to")
                self.emit(Op.COMPUTE if source.members else Op.EXTRACT, target, value, size=cursor.type().size)
            case "extractvalue" | "extractelement" | "insertvalue" | "insertelement":
                self._member(opcode, target)
            case "invoke" | "callbr" | "resume" | "landingpad":  # GPU code has no exceptions
                raise cursor.error()
            case _ if opcode in _CASTS:
                source, value = self.typed_value()
                self.emit(Op.COMPUTE if source.members and opcode[1:] == "ext" else Op.COPY, target, value)
            case "add" | "or" | "sub" | "icmp" | "lshr" | "ashr" | "and":
                self._binary(opcode, target)
            case _:
                cursor.next_type()
                rest = cursor.tokens[cursor.position :]
                self.emit(Op.COMPUTE, target, *(token for token in rest if token[0] in "%@"))

    def _at_least(self, count: int) -> list[tuple[Type, Operand]]:
        operands = self._operands()
        if len(operands) < count:
            raise self.cursor.error()
        return operands

    def _binary(self, opcode: str, target: str) -> None:
        kind, left = self.typed_value()
        self.cursor.expect(",")
        right = self.value()
        if opcode in _BINARY and not kind.members:
            self.emit(_BINARY[opcode], target, left, right)
        elif opcode == "and" and isinstance(right, int) and right in (0xFF, 0xFFFF, 0xFFFFFFFF):
            self.emit(Op.FIELD, target, left, size=right.bit_length() // 8)
        elif opcode.endswith("shr") and isinstance(right, int) and right > 0 and right % 8 == 0:
            self.emit(Op.FIELD, target, left, offset=right // 8, size=UNBOUNDED)
        else:
            self.emit(Op.COMPUTE, target, left, right)

    def _address(self, target: str) -> str:
        kind = Type(0, members=((0, self.cursor.next_type()),), length=0)
        self.cursor.expect(",")
        (_, address), *indices = self._operands()
        offset = 0
        for _, index in indices:
            if isinstance(index, int):
                step, kind = kind.member(index)
                offset += step
            else:
                last = kind.member(kind.length - 1)[0] if kind.length else 0
                address = self.emit(Op.ADD, "<element>", address, self.emit(Op.COMPUTE, "<index>", index), size=last)
                kind = kind.member(0)[1]
        return self.emit(Op.ADD, target, address, offset)

    def _member(self, opcode: str, target: str) -> None:
        kind, whole = self.typed_value()
        args, offset = [whole], 0
        if opcode.startswith("insert"):
            self.cursor.expect(",")
            args.append(self.typed_value()[1])
        while self.cursor.another():
            index = self.cursor.number() if opcode.endswith("value") else self.typed_value()[1]
            if not isinstance(index, int):
                self.emit(Op.COMPUTE, target, *args, index)
                return
            step, kind = kind.member(index)
            offset += step
        self.emit(Op.INSERT if len(args) > 1 else Op.EXTRACT, target, *args, offset=offset, size=kind.size)

    def _atomic(self, target: str, operands: list[tuple[Type, Operand]]) -> None:
        address, size = operands[0][1], operands[1][0].size
        old = self.emit(Op.LOAD, "<old>", address, size=size)
        self._store(address, self.emit(Op.COMPUTE, target, old, *(value for _, value in operands[1:])), size)

    def _call(self, target: str) -> None:
        cursor = self.cursor
        if cursor.peek() == "call":
            cursor.take()
        cursor.next_type()
        assembly = ""
        if cursor.accept("asm"):
            while cursor.peek() != "(":
                assembly += cursor.take()
        callee = "@llvm.assembly" if assembly else self.value()
        name = symbol_name(callee) if isinstance(callee, str) and callee[0] == "@" else ""
        if name.startswith(_NO_EFFECT):
            return
        cursor.expect("(")
        if "metadata" in cursor.tokens:  # only intrinsics take it, and it carries no value
            self.emit(Op.COMPUTE, target, *(token for token in cursor.tokens[cursor.position :] if token[0] == "%"))
            return
        operands = [] if cursor.peek() == ")" else self._operands()
        args = [value for _, value in operands]
        if name.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")) and len(args) > 2:
            self._fill(name, *args[:3])
        elif name.startswith(_LAUNCH_POINTERS):
            self.emit(Op.ALLOCATE, target)
        elif name.startswith(_ATOMICS) and len(args) > 1:
            self._atomic(target, operands)
        elif name.startswith(_READS_DEVICE) or any(mark in assembly for mark in ("[", "load", "tex.")):
            self.emit(Op.DATA, target)
        elif name.startswith("llvm."):
            self.emit(Op.COMPUTE, target, *args)
        else:
            self.emit(Op.CALL, target, *([] if name else [callee]), *args, name=name)

    def _fill(self, name: str, destination: Operand, source: Operand, length: Operand) -> None:
        size = length if isinstance(length, int) and 0 < length < UNBOUNDED else UNBOUNDED
        if not isinstance(length, int):  # it becomes a loop
            self.emit(Op.CALL, "<unused>", length, name=LOOP)
        copied = source if "memset" in name else self.emit(Op.LOAD, "<copied>", source, size=size)
        self._store(destination, copied, size)
