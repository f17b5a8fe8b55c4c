"""Tokens and types of LLVM's textual IR, with typed or opaque pointers."""

import re
from typing import NamedTuple

from .program import UNBOUNDED, UnreadableError

SYMBOL = r'(?:"[^"\n]*"|[-\w$.]+)'
MAX_NESTING = 64
_TOKEN = re.compile(rf'[%@]{SYMBOL}|c?"[^"]*"|[-+\w.$#!]+|;.*|\S')
_INTEGER_TYPE = re.compile(r"i(\d{1,7})")
_SCALAR_BYTES = {"void": 0, "label": 0, "metadata": 0, "token": 0, "opaque": 0, "half": 2, "bfloat": 2, "float": 4,
                 "double": 8, "fp128": 16, "x86_fp80": 16, "ppc_fp128": 16}  # fmt: skip
_OPENERS, _CLOSERS = {"(", "[", "{", "<"}, {")", "]", "}", ">"}


class Type(NamedTuple):
    size: int
    alignment: int = 1
    members: tuple[tuple[int, "Type"], ...] = ()  # a struct's offsets and types; an array's or vector's first element
    length: int | None = None  # of an array or vector
    space: int | None = None  # a pointer's address space

    def member(self, index: int) -> tuple[int, "Type"]:
        if self.length is not None:
            return index * self.members[0][1].size, self.members[0][1]
        if not 0 <= index < len(self.members):
            raise UnreadableError("its LLVM IR names a field that its struct does not have")
        return self.members[index]


class Types:
    """A module's named types, parsed when first used."""

    def __init__(self, text: str) -> None:
        self._sources = dict(re.findall(rf"^[ \t]*(%{SYMBOL})\s*=\s*type\b(.*)", text, re.MULTILINE))
        self._parsed: dict[str, Type] = {}
        layout = re.search(r'target datalayout\s*=\s*"([^"]*)"', text)
        widths = re.findall(r"\bp(\d{0,8}):(\d{1,3})", layout[1] if layout else "")
        self._pointer_bytes = {int(space or 0): int(bits) // 8 for space, bits in widths}

    def pointer(self, space: int) -> Type:
        size = self._pointer_bytes.get(space) or 8
        return Type(size, size, space=space)

    def named(self, name: str, depth: int) -> Type:
        if name not in self._parsed:
            if name not in self._sources:
                raise UnreadableError(f"its LLVM IR uses the type {name[:80]}, which is not defined")
            self._parsed[name] = Cursor(self._sources[name], self).type(depth)
        return self._parsed[name]


class Cursor:
    """Reads one statement from left to right."""

    def __init__(self, line: str, types: Types) -> None:
        self.tokens: list[str] = _TOKEN.findall(line)
        if self.tokens and self.tokens[-1][0] == ";":
            self.tokens.pop()
        self.position, self.types = 0, types

    def error(self) -> UnreadableError:
        return UnreadableError(f"cannot read the LLVM IR statement {' '.join(self.tokens)[:120]!r}")

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position] if position < len(self.tokens) else ""

    def take(self) -> str:
        if self.position >= len(self.tokens):
            raise self.error()
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if self.take() != token:
            raise self.error()

    def another(self) -> bool:
        """Step over a comma, if an operand follows it and not metadata."""
        return self.peek(1)[:1] != "!" and self.accept(",")

    def number(self) -> int:
        token = self.take()
        if not is_integer(token):
            raise self.error()
        return int(token)

    def group(self) -> list[str]:
        """Step over one token, or a bracket with all that is in it, and return the tokens."""
        start, depth = self.position, 0
        while True:
            token = self.take()
            depth += (token in _OPENERS) - (token in _CLOSERS)
            if depth <= 0:
                return self.tokens[start : self.position]

    def skip_attribute(self) -> None:
        if self.take() in ("align", "cc") or self.peek() == "(":
            self.group()

    def next_type(self) -> Type:
        """The type after any flags and attributes."""
        while True:
            token = self.peek()
            if token[:1] in "%[{<" or token == "ptr" or token in _SCALAR_BYTES or _INTEGER_TYPE.fullmatch(token):
                return self.type()
            self.skip_attribute()

    def type(self, depth: int = 0) -> Type:
        if depth > MAX_NESTING:
            raise UnreadableError(f"its LLVM IR nests types more than {MAX_NESTING} deep")
        found = self._plain_type(depth + 1)
        while self.peek() in ("*", "(", "addrspace"):
            if self.peek() == "(":  # a function type, which stands for its result
                self.group()
                continue
            found = self.types.pointer(self._address_space())
            self.expect("*")
        return found

    def _address_space(self) -> int:
        if not self.accept("addrspace"):
            return 0
        self.expect("(")
        space = self.number()
        self.expect(")")
        return space

    def _plain_type(self, depth: int) -> Type:
        token = self.take()
        if token == "ptr":
            return self.types.pointer(self._address_space())
        if token in _SCALAR_BYTES:
            return Type(_SCALAR_BYTES[token], _SCALAR_BYTES[token] or 1)
        if bits := _INTEGER_TYPE.fullmatch(token):
            size = _power_of_two((int(bits[1]) + 7) // 8)
            return Type(size, min(size, 16))
        if token[0] == "%":  # behind a pointer it is not needed, and may be the type that is being read
            return Type(0) if self.peek() in ("*", "(", "addrspace") and depth > 1 else self.types.named(token, depth)
        if token == "{":
            return self._struct(depth, packed=False)
        if token == "<" and self.accept("{"):
            found = self._struct(depth, packed=True)
            self.expect(">")
            return found
        if token not in ("[", "<"):
            raise self.error()
        length = max(self.number(), 0)
        self.expect("x")
        element = self.type(depth)
        self.take()
        size = min(length * element.size, UNBOUNDED)
        if token == "<":
            return Type(_power_of_two(size), _power_of_two(size), ((0, element),), length)
        return Type(size, element.alignment, ((0, element),), length)

    def _struct(self, depth: int, packed: bool) -> Type:
        members, size, alignment = [], 0, 1
        while not self.accept("}"):
            member = self.type(depth)
            if not packed:
                size, alignment = size + -size % member.alignment, max(alignment, member.alignment)
            members.append((size, member))
            size += member.size
            self.accept(",")
        return Type(min(size + -size % alignment, UNBOUNDED), alignment, tuple(members))


def is_integer(token: str) -> bool:
    return len(token) < 42 and token.isascii() and token.removeprefix("-").isdigit()


def symbol_name(token: str) -> str:
    """`@name` or `@"name"` as the linker spells it."""
    return re.sub(r"\\([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), token[1:].strip('"'))


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
