"""Follows one kernel's parameters to its loop conditions, by iterating over its SSA form until nothing changes.

Each call has its own frame, as if it were inlined. Local and shared variables are followed field by field, without
regard to the order of stores. Device memory is not followed: what is read from it is `DATA`, whatever the address.
"""

from collections.abc import Iterable
from functools import reduce
from operator import and_

from . import values as v
from .frames import Frame, Site, Variable
from .program import LOOP, MAX_PARAMETER_BYTES, UNBOUNDED, Budget, Field, Module, Op, UnreadableError, Verdict
from .ssa import Function, Node
from .values import CLEAN, DATA, DEVICE, FROM_MEMORY, Target, Value

STEPS_PER_KERNEL = 4_000_000  # about a minute; CUB's kernels take a small part of it unless built with -G
MAX_FRAMES = 4000  # further calls share one frame for each function, which loses precision and nothing else
MAX_DEPTH = 150  # keeps the iteration within Python's stack
POINTER_BYTES = 8
ANYWHERE = -1  # as a goal, asks for all of a block's guards
INDIRECT = "(a function pointer)"

# The math libraries' few loops reduce an argument's range. They would make every operand of sin() critical.
ARITHMETIC = ("__internal_", "__nv_", "__cuda_sm", "__ocml_", "__ockl_", "__nvvm_", "llvm.")
SERVICES = {"vprintf", "printf", "malloc", "free", "__assertfail", "__assert_fail"}


class Analyzer:
    """Analyses a module's kernels, which share the SSA form of the functions they call."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.budget = Budget(0)
        self._functions: dict[str, Function | None] = {}

    def function(self, name: str) -> Function | None:
        if name not in self._functions:
            blocks = self.module.blocks(name)
            self._functions[name] = Function(blocks, self.budget, is_kernel=False) if blocks else None
        return self._functions[name]

    def analyze(self, kernel: str) -> Verdict:
        sizes = [parameter.size for parameter in self.module.parameters(kernel)]
        if sum(sizes) > MAX_PARAMETER_BYTES:
            raise UnreadableError(f"its parameters take more than {MAX_PARAMETER_BYTES} bytes")
        if not self.module.may_loop(kernel):
            return Verdict()
        self.budget.steps = STEPS_PER_KERNEL
        try:
            function = Function(self.module.blocks(kernel) or [], self.budget, is_kernel=True)
            return _Run(self, kernel, function).verdict()
        except UnreadableError:
            self._functions.clear()  # one may be half built
            raise


class _Run:
    def __init__(self, analyzer: Analyzer, kernel: str, function: Function) -> None:
        self.analyzer, self.module, self.budget = analyzer, analyzer.module, analyzer.budget
        self.root = Frame(function, kernel, None, 0)
        self.frames = [self.root]
        self.latest_frames: dict[str, Frame] = {}
        self.stack: list[Site] = []
        self.loops_run = 0
        self.variables: list[Variable] = []
        self.addresses: dict[object, Value] = {}
        self.parameters = self.module.parameters(kernel)
        self.critical = 0
        self.pointers = 0  # parameters that are used as addresses
        self.extents = 0  # parameters that are measured against another, as `begin` is against `end`
        self.field_starts = 0
        self.unseen: set[str] = set()
        self.round = 0
        self.changed = False
        self.settled = False  # from then on, what has no value yet never gets one: it is uninitialised
        bit = DATA << 1
        for index, (size, in_memory) in enumerate(self.parameters):
            content = Value(base=bit * ((1 << size) - 1), verbatim=True)
            self.root.arguments[index] = self._address(("parameter", index)) if in_memory else content
            if in_memory:
                self.variables[-1].cells[0, size] = content
            bit <<= size

    def verdict(self) -> Verdict:
        self._iterate()
        self.settled = True
        self._iterate()
        if self._has_whole_word(self.critical & ~self.pointers):
            for function in {frame.function for frame in self.frames}:
                function.require_addresses()
            self._iterate()
        # A pointer's value changes from run to run and launch to launch, while only its alignment or being null can
        # reach a loop. The two ends of a range are the exception.
        critical = self.critical & ~(self.pointers & ~self.extents)
        return Verdict(tuple(self._fields(critical)), bool(critical & DATA), tuple(sorted(self.unseen)))

    def _has_whole_word(self, bits: int) -> bool:
        return any(found.size == POINTER_BYTES for found in self._fields(bits))

    def _fields(self, bits: int) -> Iterable[Field]:
        bits, starts = bits >> 1, self.field_starts >> 1
        for index, (size, _) in enumerate(self.parameters):
            own = bits & ((1 << size) - 1)
            while own:
                offset, length = (own & -own).bit_length() - 1, 1
                while own >> (end := offset + length) & 1 and not starts >> end & 1 and end % POINTER_BYTES:
                    length += 1
                yield Field(index, offset, length)
                own &= -1 << (offset + length)
            bits, starts = bits >> size, starts >> size

    def _iterate(self) -> None:
        self.changed = True
        while self.changed:
            self.changed = False
            self.round += 1
            self._run(self.root)

    def _run(self, frame: Frame) -> None:
        function, known = frame.function, frame.values
        frame.running, frame.last_round = True, self.round
        schedule = function.schedule()
        self.budget.spend(len(schedule) + 1)
        for number in schedule:
            node = function.nodes[number]
            value = self._evaluate(frame, number, node)
            if value is not None and value != (before := known.get(number)):
                value = v.join(before, value)
                if value != before:
                    known[number], self.changed = value, True
                    self.budget.spend(len(value.parts) + len(value.targets))
        self.changed |= len(schedule) != len(function.nodes)
        self.critical |= self._influence(frame, function.loop_conditions)
        self.loops_run += function.has_loop
        frame.running = False

    def _influence(self, frame: Frame, numbers: Iterable[int]) -> int:
        return v.influence(frame.values.get(number, CLEAN) for number in numbers)

    def _evaluate(self, frame: Frame, number: int, node: Node) -> Value | None:
        op, known = node.op, frame.values
        if op is Op.PHI:
            chosen = None
            for arg in node.args[: node.size]:
                if arg in known:
                    chosen = v.join(chosen, known[arg])
            return chosen and v.tainted(chosen, self._influence(frame, node.args[node.size :]))
        if not self.settled and not all(arg in known for arg in node.args):
            return None
        args = [known.get(arg, CLEAN) for arg in node.args]
        match op:
            case Op.OR if args[0].targets:
                return v.add(args[0], args[1], 0)
            case Op.COMPUTE | Op.OR:
                return v.compute(args)
            case Op.CONSTANT:
                return Value(constant=node.offset)
            case Op.ADD:
                return v.add(args[0], args[1], node.size)
            case Op.SUBTRACT | Op.COMPARE:
                if args[0].base.bit_count() == args[1].base.bit_count() == POINTER_BYTES:
                    self.extents |= args[0].base ^ args[1].base
                difference = v.subtract(args[0], args[1])
                return difference if op is Op.SUBTRACT else Value(difference.taint | difference.base)
            case Op.SELECT:
                return v.tainted(v.join(args[1], args[2]), v.influence(args[:1]))
            case Op.FIELD if not args[0].verbatim and not args[0].parts:
                return v.compute(args)
            case Op.EXTRACT | Op.FIELD:
                return self._note_field(v.extract(args[0], node.offset, node.size))
            case Op.INSERT:
                return v.insert(args[0], args[1], node.offset, node.size)
            case Op.POINTER:
                self._note_pointer(args[0])
                return args[0]
            case Op.ALLOCATE:
                return self._address((frame, number))
            case Op.LOAD:
                return self._load(args[0], node, (frame, node.place[0]))
            case Op.STORE:
                self._store(args[0], args[1], node.offset, node.size, (frame, node.place[0]))
                return None
            case Op.CALL:
                return self._call(frame, number, node, args)
            case Op.ARGUMENT:
                return frame.arguments.get(node.offset)
            case Op.SYMBOL:
                if variable := self.module.variable(node.name):
                    return self._address(variable)
                return Value(targets=frozenset([DEVICE])) if self.module.is_global(node.name) else CLEAN
        return FROM_MEMORY

    def _note_field(self, value: Value) -> Value:
        if value.verbatim:
            self.field_starts |= value.base & -value.base
        return value

    def _note_pointer(self, value: Value) -> None:
        first = value.base & -value.base
        if value.base == first * ((1 << POINTER_BYTES) - 1) and not value.targets and not value.taint & DATA:
            self.pointers |= value.base

    def _address(self, key: object) -> Value:
        if key not in self.addresses:
            self.addresses[key] = Value(targets=frozenset([Target(len(self.variables), 0, 0)]))
            self.variables.append(Variable())
        return self.addresses[key]

    def _load(self, address: Value, node: Node, site: Site) -> Value | None:
        found = None if address.targets and DEVICE not in address.targets else FROM_MEMORY
        for target in v.moved(address.targets - {DEVICE}, node.offset, node.offset):
            variable, size = self.variables[target.variable], target.high - target.low + node.size
            self.budget.spend(len(variable.cells) // 4)
            if value := v.read(variable.cells.items(), target.low, size):
                value = self._note_field(value) if target.low == target.high else v.blurred(value)
                taint = address.taint | address.base
                # Most stores have no guard that the value lacks, and comparing sites is what costs time.
                carried = reduce(and_, [part.taint for _, part in value.parts] or [value.taint])
                for (start, length), writers in variable.writers.items() if variable.guards & ~carried else ():
                    if start < target.low + size and target.low < start + length:
                        self.budget.spend(len(writers) // 8)
                        for writer, guards in writers.items():
                            if guards & ~(carried | taint):
                                taint |= self._guards(writer, site)
                found = v.join(found, v.tainted(value, taint))
            elif self.settled:
                found = v.join(found, v.tainted(CLEAN, address.taint | address.base))
        return found

    def _store(self, address: Value, value: Value, offset: int, size: int, site: Site) -> None:
        if value.verbatim:
            value = v.extract(value, 0, size)
        for target in v.moved(address.targets - {DEVICE}, offset, offset):
            variable = self.variables[target.variable]
            guards = site[0].guards | self._conditions(*site, ANYWHERE)
            stored = v.tainted(value if target.low == target.high else v.blurred(value), address.taint | address.base)
            for span, part in v.pieces(stored, target.low, min(target.high - target.low + size, 2 * UNBOUNDED)):
                self.budget.spend(1)
                before, writers = variable.cells.get(span), variable.writers.setdefault(span, {})
                variable.cells[span] = v.join(before, part)
                self.changed |= variable.cells[span] != before or writers.get(site) != guards
                writers[site] = guards
            variable.guards |= guards

    def _guards(self, writer: Site, reader: Site) -> int:
        """What decides whether the store at `writer` happens before the load at `reader`."""
        self.budget.spend(1)
        if writer == reader:
            return 0
        readers, taint = dict(reader[0].path(reader[1])), 0
        for frame, block in reversed(writer[0].path(writer[1])):
            taint |= self._conditions(frame, block, readers.get(frame, ANYWHERE))
            if frame in readers:
                break
        return taint

    def _conditions(self, frame: Frame, block: int, goal: int) -> int:
        count = len(frame.function.nodes)
        conditions = frame.function.guards(block, goal)
        self.changed |= len(frame.function.nodes) != count
        self.budget.spend(len(conditions) // 8)
        return self._influence(frame, conditions) if conditions else 0

    def _call(self, frame: Frame, number: int, node: Node, args: list[Value]) -> Value | None:
        names, choice = [node.name], 0
        if not node.name:
            choice, args = v.influence(args[:1]), args[1:]
            names = self.module.indirect_targets(len(args)) or [INDIRECT]
        result = None
        self.stack.append((frame, node.place[0]))
        for name in names:
            self.budget.spend(1)
            loops_before = self.loops_run
            function = None if name.startswith(ARITHMETIC) else self.analyzer.function(name)
            value = self._enter(frame, number, name, function, args) if function else self._opaque(name, args)
            if self.loops_run != loops_before:
                self.critical |= choice
            if value is not None:
                result = v.join(result, v.tainted(value, choice))
        self.stack.pop()
        return result

    def _enter(self, caller: Frame, number: int, name: str, function: Function, args: list[Value]) -> Value | None:
        callee = caller.callees.get((number, name)) or self._frame(name, function)
        caller.callees[number, name] = callee
        callee.guards |= caller.guards | self._conditions(*self.stack[-1], ANYWHERE)
        for index, value in enumerate(args):
            before = callee.arguments.get(index)
            callee.arguments[index] = v.join(before, value)
            self.changed |= callee.arguments[index] != before
        if callee.running:  # recursion is a loop, and whatever guards the calls on the way round is its condition
            self.loops_run += 1
            for frame, block in reversed(self.stack):
                self.critical |= self._conditions(frame, block, ANYWHERE)
                if frame is callee:
                    break
        elif callee.last_round != self.round:
            self._run(callee)
        else:
            self.loops_run += 1  # a shared frame, which may hold one
        return callee.values.get(function.result)

    def _frame(self, name: str, function: Function) -> Frame:
        for frame, _ in self.stack:
            if frame.name == name:
                return frame
        if len(self.stack) > MAX_DEPTH:
            raise UnreadableError(f"its calls nest more than {MAX_DEPTH} deep")
        if len(self.frames) < MAX_FRAMES or name not in self.latest_frames:
            self.latest_frames[name] = Frame(function, name, *self.stack[-1])
            self.frames.append(self.latest_frames[name])
        return self.latest_frames[name]

    def _opaque(self, name: str, args: list[Value]) -> Value:
        """A call whose code is not followed. It may write anything it is given into any variable it can reach."""
        if name == LOOP:
            self.critical |= v.influence(args)
        if name == LOOP or name in SERVICES:
            return CLEAN
        taint, reached = v.influence(args), [target for arg in args for target in arg.targets]
        seen = set(reached)
        for target in reached:
            if target != DEVICE:
                cells = self.variables[target.variable].cells.values()
                self.budget.spend(len(cells))
                taint |= v.influence(cells)
                reached += (fresh := {target for cell in cells for target in cell.targets} - seen)
                seen |= fresh
        if not name.startswith(ARITHMETIC):
            self.unseen.add(name)
            self.loops_run += 1
            taint |= DATA
            self.critical |= taint
        self._store(Value(targets=frozenset(seen)), Value(taint), 0, UNBOUNDED, self.stack[-1])
        return Value(taint)
