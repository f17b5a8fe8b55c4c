"""A function in static single assignment form, built backwards from what can matter, so that the rest costs nothing.

Control dependence enters through the phi nodes: each also takes the conditions of the branches that choose among its
inputs. A bound check around a loop chooses none of the loop's values, and so stays clear of its condition.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from .flow import Flow
from .program import RESULT, UNKNOWN, Block, Budget, Instruction, Op, Operand

Place = tuple[int, int]  # a block, and an index among its instructions
END = 1 << 30  # the index after a block's last instruction


class Node(NamedTuple):
    op: Op
    args: tuple[int, ...] = ()
    offset: int = 0
    size: int = 0
    name: str = ""
    place: Place = (0, -2)


class Function:
    def __init__(self, blocks: list[Block], budget: Budget, is_kernel: bool) -> None:
        self.flow = Flow(blocks, budget)
        self.nodes: list[Node] = []
        self._blocks = [*blocks, Block()]
        self._numbers: dict[object, int] = {}
        self._pending: list[tuple[int, Place, str]] = []
        self._assignments: dict[str, dict[int, list[int]]] = {}
        self._joins: dict[str, set[int]] = {}
        self._deciders: dict[object, set[int]] = {}
        self._guards: dict[tuple[int, int], list[int]] = {}
        self._schedule: list[int] = []
        roots: dict[Op, list[Place]] = {op: [] for op in (Op.CALL, Op.STORE, Op.POINTER, Op.LOAD)}
        for block in self.flow.order:
            for index, instruction in enumerate(self._blocks[block].instructions):
                if instruction.target is not None:
                    self._assignments.setdefault(instruction.target, {}).setdefault(block, []).append(index)
                if instruction.op in roots:
                    roots[instruction.op].append((block, index))

        branches = self.flow.loop_branches()
        self.has_loop = branches is not None
        self.loop_conditions = self._conditions(branches or ())
        returns = self.flow.exit in self.flow.rank
        self.result = self._value(RESULT if returns else UNKNOWN, (self.flow.exit, 0))
        self._require(roots[Op.CALL] + roots[Op.POINTER])
        # Stores bring in most of a kernel's arithmetic, and matter only if something other than a parameter is loaded.
        if not is_kernel or roots[Op.CALL] or self._reads_variables(roots[Op.STORE]):
            self._require(roots[Op.STORE])

    def _reads_variables(self, stores: list[Place]) -> bool:
        loads = [self.nodes[node.args[0]].op for node in self.nodes if node.op is Op.LOAD]
        return bool(stores) and any(address is not Op.ARGUMENT for address in loads)

    def require_addresses(self) -> None:
        """Add the address of every load and store, which shows which parameters are pointers."""
        for block in self.flow.order:
            for index, instruction in enumerate(self._blocks[block].instructions):
                if instruction.op in (Op.LOAD, Op.STORE):
                    address = self._value(instruction.args[0], (block, index))
                    self._number(("address", address), Node(Op.POINTER, (address,), place=(block, index)))
        self._complete()

    def guards(self, block: int, goal: int) -> list[int]:
        """The conditions that decide whether `block` runs on the way to `goal`, or at all if there is no such block.

        This may add nodes.
        """
        if (block, goal) not in self._guards:
            start = self.flow.common_dominator(block, goal) if goal in self.flow.rank else 0
            if (block, start) not in self._guards:
                self._guards[block, start] = self._conditions(self.flow.guards(block, start))
                self._complete()
            self._guards[block, goal] = self._guards[block, start]
        return self._guards[block, goal]

    def schedule(self) -> list[int]:
        """The nodes in an order in which, loops apart, each follows its inputs."""
        if len(self._schedule) != len(self.nodes):
            rank = self.flow.rank
            keys = [(rank[node.place[0]], node.place[1]) for node in self.nodes]
            self._schedule = sorted(range(len(keys)), key=keys.__getitem__)
        return self._schedule

    def _conditions(self, blocks: Iterable[int]) -> list[int]:
        return [self._value(self._blocks[block].condition, (block, END)) for block in sorted(blocks)]

    def _require(self, places: list[Place]) -> None:
        for place in places:
            self._defer(place, "")
        self._complete()

    def _number(self, key: object, node: Node) -> int:
        number = self._numbers.setdefault(key, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number

    def _defer(self, place: Place, register: str) -> int:
        """The node of the instruction at `place`, or of the phi for `register` there. `_complete` fills it in."""
        number = self._numbers.get((place, register))
        if number is None:
            number = self._number((place, register), Node(Op.PHI))
            self._pending.append((number, place, register))
        return number

    def _complete(self) -> None:
        while self._pending:
            number, place, register = self._pending.pop()
            if register:
                self.nodes[number] = self._phi(register, place[0])
            else:
                op, _, args, offset, size, name = self._instruction(place)
                self.nodes[number] = Node(
                    op, tuple([self._value(arg, place) for arg in args]), offset, size, name, place
                )

    def _instruction(self, place: Place) -> Instruction:
        return self._blocks[place[0]].instructions[place[1]]

    def _phi(self, register: str, block: int) -> Node:
        inputs = {(source, block): self._value(register, (source, END)) for source in self.flow.predecessors[block]}
        distinct = {value: index for index, value in enumerate(dict.fromkeys(inputs.values()))}
        key = (block, *[distinct[value] for value in inputs.values()])
        if key not in self._deciders:
            self._deciders[key] = self.flow.deciders(inputs, self.flow.dominator[block])
        return Node(Op.PHI, (*distinct, *self._conditions(self._deciders[key])), size=len(distinct), place=(block, -1))

    def _value(self, operand: Operand, place: Place) -> int:
        """The node that `operand` stands for just before `place`. Copies are looked through."""
        while True:
            if isinstance(operand, int):
                return self._number(operand, Node(Op.CONSTANT, offset=operand))
            found = self._assignment(operand, place) if operand in self._assignments else None
            if found is None:
                return self._number(operand, Node(Op.SYMBOL, name=operand))
            if found[1] < 0:
                return self._defer(found, operand)
            instruction = self._instruction(found)
            if instruction.op is not Op.COPY:
                return self._defer(found, "")
            operand, place = instruction.args[0], found

    def _assignment(self, register: str, place: Place) -> Place | None:
        """The assignment that reaches `place`; its index is -1 where several meet."""
        assignments = self._assignments[register]
        block, index = place
        steps = 1
        try:
            while True:
                if indices := assignments.get(block):
                    before = bisect_left(indices, index)
                    if before:
                        return block, indices[before - 1]
                if register not in self._joins:
                    self._joins[register] = self.flow.joins(assignments)
                if block in self._joins[register]:
                    return block, -1
                if block == 0:
                    return None
                block, index, steps = self.flow.dominator[block], END, steps + 1
        finally:
            self.flow.budget.spend(steps // 8 + 1)
