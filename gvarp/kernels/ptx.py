"""The PTX front end: finds a module's functions, and cuts their statements into blocks."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from .program import DYNAMIC_SHARED, RESULT, Block, Instruction, Op, Parameter, UnreadableError
from .ptx_instructions import NAME, TYPE_BYTES, StackFrame, operands, translate

_NOISE = re.compile(r'//[^\n]*|/\*(?:[^*]|\*(?!/))*(?:\*/)?|"[^"\n]*"?')
_DEBUG_LINE = re.compile(r"\.(?:loc|file)[ \t][^\n]*")
_FUNCTION = re.compile(r"\.(entry|func)\b")
_HEADER = re.compile(
    rf"\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?(?:\(([^()]*)\)\s*)?({NAME})\s*(?:\(([^()]*)\))?"
)
_OPENING = re.compile(r"[{;]")
_BRACE = re.compile(r"[{}]")
_DECLARED = re.compile(rf"(?<![\w.$%])({NAME})\s*((?:\[\s*\w*\s*\]\s*)*)")
_VARIABLE = re.compile(r"\.(shared|global|const)\s[^;=(){}]{1,4096}")
_ALIAS = re.compile(rf"\.alias\s+({NAME})\s*,\s*({NAME})")
_LEADER = re.compile(rf"\s*(?:([{{}}])|({NAME})\s*:(?!:))")
_GUARDED = re.compile(rf"@\s*!?\s*({NAME})\s*")
_CALL = re.compile(rf"\bcall(?:\.uni)?\b\s*(?:\(([^()]*)\)\s*,\s*)?({NAME})\s*(?:,\s*\(([^()]*)\))?")
_JUMP = re.compile(rf"\b(?:call|brx)\b|\bbra(?:\.uni)?\s+({NAME})")
_JUMP_OPERANDS = re.compile(r"(?:bra|brx)[^;]*")  # and those of .branchtargets
_NOT_RETURNING = {"__assertfail", "__assert_fail"}


class _Declaration(NamedTuple):
    name: str
    size: int
    is_register: bool


class _Source(NamedTuple):
    is_kernel: bool
    results: str
    parameters: str
    body: str


class PtxModule:
    def __init__(self, text: str) -> None:
        self._text = text = _DEBUG_LINE.sub("", _NOISE.sub(" ", text))
        self._functions: dict[str, _Source] = {}
        self._headers: Counter[str] = Counter()
        position = 0
        while keyword := _FUNCTION.search(text, position):
            header = _HEADER.match(text, keyword.end())
            opening = header and _OPENING.search(text, header.end())
            while opening and opening[0] == ";" and _ends_pragma(text, opening.start()):
                opening = _OPENING.search(text, opening.end())
            if not header or not opening:
                raise UnreadableError("the PTX is cut short or damaged in a function's header")
            position = opening.end()
            self._headers[header[2]] += 1
            if opening[0] == "{":
                position = _closing(text, position, header[2])
                body = text[opening.end() : position]
                self._functions[header[2]] = _Source(keyword[1] == "entry", header[1] or "", header[3] or "", body)
        for alias, original in _ALIAS.findall(text):
            if original in self._functions:
                self._functions.setdefault(alias, self._functions[original])

    def kernels(self) -> list[str]:
        return [name for name, source in self._functions.items() if source.is_kernel]

    def parameters(self, kernel: str) -> list[Parameter]:
        return [Parameter(found.size, True) for found in _declarations(self._functions[kernel].parameters)]

    def may_loop(self, kernel: str) -> bool:
        body = self._functions[kernel].body
        labels: dict[str, int] = {}
        for label in re.finditer(rf"(?<![\w$%])({NAME})\s*:", body):
            labels.setdefault(label[1], label.start())
        return any(labels.get(jump[1], -1) < jump.start() for jump in _JUMP.finditer(body))

    def blocks(self, function: str) -> list[Block] | None:
        source = self._functions.get(function)
        return source and _Builder(source).blocks

    def indirect_targets(self, argument_count: int) -> list[str]:
        return self._address_taken.get(argument_count, [])

    @cached_property
    def _address_taken(self) -> dict[int, list[str]]:
        mentions = Counter(re.findall(NAME, self._text)) - self._headers
        mentions.subtract(call[2] for call in _CALL.finditer(self._text))
        found: dict[int, list[str]] = {}
        for name, source in self._functions.items():
            if mentions[name] > 0 and not source.is_kernel:
                found.setdefault(len(_inputs(source)), []).append(name)
        return found

    def variable(self, symbol: str) -> str | None:
        return self._variables.get(symbol)

    def is_global(self, symbol: str) -> bool:
        return symbol in self._variables

    @cached_property
    def _variables(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for declaration in _VARIABLE.finditer(self._text):
            if not self._text[declaration.start() - 1].isalnum():  # not the end of an instruction's name
                for name, dimensions in _DECLARED.findall(declaration[0]):
                    shared = DYNAMIC_SHARED if re.match(r"\[\s*\]", dimensions) else name
                    found[name] = shared if declaration[1] == "shared" else None
        return found


def _ends_pragma(text: str, position: int) -> bool:
    return text[max(position - 64, 0) : position].rstrip().endswith(".pragma")  # its string went with the comments


def _closing(text: str, start: int, name: str) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise UnreadableError(f"the PTX is cut short or damaged: {name} has no end")


def _declarations(text: str) -> list[_Declaration]:
    found = []
    for declaration in filter(str.strip, text.split(",")):
        words, declared = re.findall(r"\.(\w+)", declaration), _DECLARED.search(declaration)
        sizes = [TYPE_BYTES[word] for word in words if word in TYPE_BYTES]
        if not declared or not sizes:
            raise UnreadableError(f"cannot read the PTX parameter {declaration.strip()[:80]!r}")
        size = sizes[0] * (2 if "v2" in words else 4 if "v4" in words else 1)
        for count in operands(",".join(re.findall(r"\w+", declared[2])[:4])):
            size *= count if isinstance(count, int) and count > 0 else 1
        found.append(_Declaration(declared[1], size, "reg" in words))
    return found


def _inputs(source: _Source) -> list[_Declaration]:
    """A `.param` is passed as its address, and so is one for the result, after the others."""
    return _declarations(source.parameters) + [
        found for found in _declarations(source.results) if not found.is_register
    ]


class _Builder:
    def __init__(self, source: _Source) -> None:
        self.blocks = [Block()]
        self._results = tuple(found.name for found in _declarations(source.results) if found.is_register)
        self._call_parameters: set[str] = set()
        self._stack = StackFrame(source.body)
        # Labels belong to their { }: inline assembly repeats them.
        self._scope, self._parents = 0, [0]
        self._labels: dict[tuple[int, str], int] = {}
        self._tables: dict[str, list[str]] = {}
        self._jumps: list[tuple[Block, int, list[str]]] = []
        self._last_label = ""
        self._jumped_to = set(re.findall(NAME, " ".join(_JUMP_OPERANDS.findall(source.body))))
        for index, declaration in enumerate(_inputs(source)):
            self._emit(Instruction(Op.ARGUMENT, declaration.name, offset=index))
        self.blocks[0].instructions += self._stack.allocations()
        self._follow()
        for statement in source.body.split(";"):
            statement = statement.strip()
            if ":" in statement or statement[:1] in "{}":
                statement = self._leaders(statement)
            if statement:
                self._statement(statement)
        self._return()
        for block, scope, labels in self._jumps:
            block.successors += [
                self._find(scope, name) for label in labels for name in self._tables.get(label, [label])
            ]

    def _emit(self, instruction: Instruction) -> None:
        self.blocks[-1].instructions.append(instruction)

    def _follow(self) -> None:
        self.blocks[-1].successors.append(len(self.blocks))
        self.blocks.append(Block())

    def _return(self) -> None:
        if self._results:
            self._emit(Instruction(Op.COPY if len(self._results) == 1 else Op.COMPUTE, RESULT, self._results))
        self.blocks[-1].returns = True
        self.blocks.append(Block())

    def _find(self, scope: int, label: str) -> int:
        while (scope, label) not in self._labels:
            if not scope:
                raise UnreadableError(f"its PTX branches to {label[:80]}, which is not defined")
            scope = self._parents[scope]
        return self._labels[scope, label]

    def _leaders(self, statement: str) -> str:
        position = 0
        while leader := _LEADER.match(statement, position):
            position = leader.end()
            if leader[1] == "{":
                self._parents.append(self._scope)
                self._scope = len(self._parents) - 1
            elif leader[1]:
                self._scope = self._parents[self._scope]
            elif leader[2] in self._jumped_to:  # most others mark lines for the debugger
                self._follow()
                self._labels[self._scope, leader[2]] = len(self.blocks) - 1
                self._last_label = leader[2]
        return statement[position:].lstrip()

    def _statement(self, statement: str) -> None:
        if statement[0] == "@" and (guard := _GUARDED.match(statement)):
            skipping, statement = self.blocks[-1], statement[guard.end() :]
            skipping.condition = guard[1]
            self._follow()
            if statement.startswith("bra"):
                self._jumps.append((skipping, self._scope, statement.split()[1:2]))
            else:
                self._operation(statement)
                self._follow()
                skipping.successors.append(len(self.blocks) - 1)
        elif statement[0] != ".":
            self._operation(statement)
        elif statement.startswith((".param", ".local")):
            for name, _ in _DECLARED.findall(statement):
                self._call_parameters.add(name)
                self._emit(Instruction(Op.ALLOCATE, name))
        elif statement.startswith(".branchtargets"):
            self._tables[self._last_label] = re.findall(NAME, statement)[1:]

    def _operation(self, statement: str) -> None:
        if not statement.startswith(("bra", "brx", "ret", "exit", "trap", "call")):
            self.blocks[-1].instructions += self._stack.rewrite(translate(statement), statement)
        elif statement.startswith("call"):
            self._call(statement)
        elif statement.startswith(("ret", "exit")):
            self._return()
        else:
            words = statement.replace(",", " ").split()
            if statement.startswith("br"):
                self._jumps.append((self.blocks[-1], self._scope, words[-1:]))
                if len(words) == 3:
                    self.blocks[-1].condition = words[1]
            self.blocks.append(Block())

    def _call(self, statement: str) -> None:
        call = _CALL.match(statement)
        if not call:
            raise UnreadableError(f"cannot read the PTX statement {statement[:80]!r}")
        results = [str(result) for result in operands(call[1] or "")]
        args = operands(call[3] or "") + tuple(result for result in results if result in self._call_parameters)
        if call[2] in _NOT_RETURNING:
            self.blocks.append(Block())
        elif statement[call.end() :].strip():  # a prototype or a list of targets follows
            self._emit(Instruction(Op.CALL, "<call>", (call[2], *args)))
        else:
            self._emit(Instruction(Op.CALL, "<call>", args, name=call[2]))
        for result in results:
            if result not in self._call_parameters:
                self._emit(Instruction(Op.COPY, result, ("<call>",)))
