"""The LLVM IR front end, for NVIDIA's and AMD's targets: finds a module's functions, and cuts them into blocks."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from .llvm_instructions import Translator
from .llvm_syntax import SYMBOL, Cursor, Type, Types, symbol_name
from .program import DYNAMIC_SHARED, RESULT, Block, Instruction, Op, Operand, Parameter, UnreadableError

_DEFINE = re.compile(rf"^[ \t]*define\b([^@\n]*)(@{SYMBOL})(.*)", re.MULTILINE)
_END = re.compile(r"^[ \t]*\}[ \t]*(?:;.*)?$", re.MULTILINE)
_ANNOTATION = re.compile(rf'(@{SYMBOL})\)?,((?:\s*!"\w+",\s*i32 \d+,)*)\s*!"kernel",\s*i32 1')
_GLOBAL = re.compile(rf"^[ \t]*(@{SYMBOL})\s*=(.*)", re.MULTILINE)
_LABEL = re.compile(rf"\s*(?:({SYMBOL}):|; <label>:(\d+))")


class _Source(NamedTuple):
    is_kernel: bool
    parameters: str
    body: str


class _Argument(NamedTuple):
    name: str
    type: Type
    pointee: Type | None  # of a struct that is passed by its address


class LlvmModule:
    def __init__(self, text: str) -> None:
        self._text, self._types = text, Types(text)
        self._functions: dict[str, _Source] = {}
        annotated = {annotation[1] for annotation in _ANNOTATION.finditer(text)}
        position = 0
        while define := _DEFINE.search(text, position):
            end = _END.search(text, define.end())
            if not end:
                raise UnreadableError(f"the LLVM IR is cut short or damaged: {define[2][:200]} has no end")
            is_kernel = define[2] in annotated or bool(re.search(r"\b(?:amdgpu|ptx|spir)_kernel\b", define[1]))
            self._functions[symbol_name(define[2])] = _Source(is_kernel, define[3], text[define.end() : end.start()])
            position = end.end()
        self._globals: dict[str, str] = dict(_GLOBAL.findall(text))
        for symbol, definition in self._globals.items():
            names = re.findall(rf"@{SYMBOL}", definition) if " alias " in definition else []
            if names and (original := self._functions.get(symbol_name(names[-1]))):
                self._functions[symbol_name(symbol)] = original

    def kernels(self) -> list[str]:
        return [name for name, source in self._functions.items() if source.is_kernel]

    def parameters(self, kernel: str) -> list[Parameter]:
        arguments = self._arguments(self._functions[kernel])
        return [Parameter((pointee or own).size, pointee is not None) for _, own, pointee in arguments]

    def _arguments(self, source: _Source) -> list[_Argument]:
        cursor, found, unnamed = Cursor(source.parameters, self._types), [], 0
        cursor.expect("(")
        while not cursor.accept(")") and not cursor.accept("..."):
            own, name, pointee = cursor.type(), f"%{unnamed}", None
            while cursor.peek() not in (",", ")"):
                if cursor.peek() in ("byval", "byref") and cursor.peek(1) == "(":
                    cursor.position += 2
                    pointee = cursor.type()
                    cursor.expect(")")
                elif cursor.peek().startswith("%"):
                    name = cursor.take()
                else:
                    cursor.skip_attribute()
            unnamed += name[1:].isdigit()
            found.append(_Argument(name, own, pointee))
            cursor.accept(",")
        return found

    def may_loop(self, kernel: str) -> bool:
        return True

    def blocks(self, function: str) -> list[Block] | None:
        source = self._functions.get(function)
        return source and _promote(_Builder(self._types, self._arguments(source), source.body).blocks)

    def indirect_targets(self, argument_count: int) -> list[str]:
        return self._address_taken.get(argument_count, [])

    @cached_property
    def _address_taken(self) -> dict[int, list[str]]:
        mentioned = {symbol_name(name) for name, call in re.findall(rf"(@{SYMBOL})(\(?)", self._text) if not call}
        found: dict[int, list[str]] = {}
        for name, source in self._functions.items():
            if name in mentioned and not source.is_kernel:
                found.setdefault(len(self._arguments(source)), []).append(name)
        return found

    def variable(self, symbol: str) -> str | None:
        words = re.split(r"\b(global|constant)\b", self._globals.get(symbol, ""), maxsplit=1)
        if "addrspace(3)" in words[0]:
            return DYNAMIC_SHARED if "external" in words[0].split() else symbol
        # A table that the compiler made, as of a switch's values, holds nothing that changes.
        return symbol if words[1:2] == ["constant"] and "external" not in words[0] else None

    def is_global(self, symbol: str) -> bool:
        return symbol in self._globals


class _Builder:
    def __init__(self, types: Types, arguments: list[_Argument], body: str) -> None:
        entry = Block()
        for index, (name, own, _) in enumerate(arguments):
            entry.instructions.append(Instruction(Op.ARGUMENT, name, offset=index))
            if own.space is not None:
                entry.instructions.append(Instruction(Op.POINTER, name, (name,)))
        self.blocks = [entry, Block()]
        entry.successors.append(1)
        # An entry block without a label takes the number after those of the arguments.
        self._labels = {f"%{sum(argument.name[1:].isdigit() for argument in arguments)}": 1}
        self._jumps: list[tuple[Block, list[str]]] = []
        self._incoming: list[tuple[str, list[Instruction]]] = []
        self._ended = False
        lines = iter(body.split("\n"))
        for line in lines:
            if label := _LABEL.match(line):
                if self._ended:
                    self.blocks.append(Block())
                self._labels[f"%{label[1] or label[2]}"], self._ended = len(self.blocks) - 1, False
                line = line[label.end() :] if label[1] else ""
            cursor = Cursor(line, types)
            if cursor.peek() == "switch":
                more = cursor.tokens
                while "]" not in more:  # its cases follow, one a line
                    more = Cursor(next(lines, "]"), types).tokens
                    cursor.tokens += more
            if cursor.tokens and not self._ended and not cursor.peek().startswith("#dbg"):
                self._statement(cursor)
        if not self._ended:
            raise UnreadableError("its LLVM IR has a block without an end")
        for block, labels in self._jumps:
            block.successors = [self._find(label) for label in labels]
        for source, instructions in self._incoming:
            self.blocks[self._find(source)].instructions += instructions

    def _find(self, label: str) -> int:
        if label not in self._labels:
            raise UnreadableError(f"its LLVM IR refers to the block {label[:80]}, which is not defined")
        return self._labels[label]

    def _statement(self, cursor: Cursor) -> None:
        block, target = self.blocks[-1], "<unused>"
        if cursor.peek(1) == "=":
            target = cursor.take()
            cursor.take()
        translator, opcode = Translator(cursor, block.instructions), cursor.take()
        self._ended = opcode in ("br", "switch", "indirectbr", "ret", "unreachable")
        if opcode == "phi":
            # Each predecessor assigns its value, and the SSA form brings the phi back, with the branches that choose.
            cursor.next_type()
            while cursor.accept("["):
                incoming = Translator(cursor, [])
                incoming.emit(Op.COPY, f"<{target}>", incoming.value())
                cursor.expect(",")
                self._incoming.append((cursor.take(), incoming.instructions))
                cursor.expect("]")
                cursor.another()
            translator.emit(Op.COPY, target, f"<{target}>")
        elif opcode == "ret":
            block.returns = True
            if cursor.type().size:
                translator.emit(Op.COPY, RESULT, translator.value())
        elif not self._ended:
            translator.instruction(opcode, target)
        elif opcode != "unreachable":
            if cursor.peek() != "label":
                block.condition = translator.typed_value()[1]
            pairs = zip(cursor.tokens, cursor.tokens[1:], strict=False)
            self._jumps.append((block, [name for word, name in pairs if word == "label"]))


def _promote(blocks: list[Block]) -> list[Block]:
    """Turn each local variable that is only ever loaded and stored whole into a register, as -O1 would.

    Unlike memory, registers are followed in program order, so a counter that two loops share does not join them.
    """
    slots: dict[Operand | None, str] = {}
    sizes: dict[str, int] = {}
    escaped: set[str] = set()
    instructions = [instruction for block in blocks for instruction in block.instructions]
    assignments = Counter(instruction.target for instruction in instructions)
    for op, target, args, _, size, _ in instructions:
        if op is Op.ALLOCATE:
            slots[target] = f"<*{target}>"
            sizes[slots[target]] = size
        elif op is Op.COPY and args[0] in slots and assignments[target] == 1 and str(target)[0] == "%":
            slots[target] = slots[args[0]]
    for op, target, args, offset, size, _ in instructions:
        whole = op in (Op.LOAD, Op.STORE) and args[0] in slots and (offset, size) == (0, sizes[slots[args[0]]])
        if not (op is Op.COPY and target in slots):
            escaped.update(slots[arg] for arg in args[whole:] if arg in slots)
    for block in blocks:
        for index, (op, target, args, *_) in enumerate(block.instructions):
            if op in (Op.LOAD, Op.STORE) and args[0] in slots and (slot := slots[args[0]]) not in escaped:
                copy = (target, (slot,)) if op is Op.LOAD else (slot, args[1:])
                block.instructions[index] = Instruction(Op.COPY, *copy)
    return blocks
