"""A function's control flow: its loops, and which branches decide between outcomes."""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property

from .dominance import Graph
from .program import Block, Budget

Edge = tuple[int, int]


class Flow(Graph):
    """The graph of the reachable blocks. One block more than the function has, `exit`, follows every return."""

    def __init__(self, blocks: list[Block], budget: Budget) -> None:
        self.budget = budget
        self.exit = len(blocks)
        self.successors = [[self.exit] if block.returns else list(dict.fromkeys(block.successors)) for block in blocks]
        self.successors.append([])
        self._drop_traps()
        super().__init__(self.successors, 0, budget)
        self._guards: dict[int, set[int]] = {}

    def _drop_traps(self) -> None:
        """A failed assertion leaves a loop too, but says nothing about the work in a run that goes on."""
        sources: list[list[int]] = [[] for _ in self.successors]
        for block, successors in enumerate(self.successors):
            for successor in successors:
                sources[successor].append(block)
        traps = [block for block in range(self.exit) if not self.successors[block]]
        while traps:
            trap = traps.pop()
            for source in sources[trap]:
                self.budget.spend(len(self.successors[source]))
                self.successors[source].remove(trap)
                if not self.successors[source]:
                    traps.append(source)

    def loop_branches(self) -> set[int] | None:
        """The blocks whose branch decides whether a loop goes on, or None if there is no loop."""
        found: set[int] | None = None
        regions = [set(self.order)]
        while regions:
            for body in self._cycles(regions.pop()):
                header = min(body, key=self.rank.__getitem__)
                outcomes: dict[Edge, object] = {}
                for block in body:
                    for successor in self.successors[block]:
                        if successor == header or successor not in body:
                            outcomes[block, successor] = "again" if successor == header else block
                found = (found or set()) | self.deciders(outcomes, header, body)
                regions.append(body - {header})
        return found

    def _cycles(self, region: Set[int]) -> Iterator[set[int]]:
        """The strongly connected components with a cycle. Reverse postorder stands in for Kosaraju's first pass."""
        self.budget.spend(len(region))
        free = set(region)
        for root in sorted(region, key=self.rank.__getitem__):
            if root not in free:
                continue
            free.remove(root)
            component = [root]
            for block in component:
                for source in self.predecessors[block]:
                    if source in free:
                        free.remove(source)
                        component.append(source)
            if len(component) > 1 or root in self.successors[root]:
                yield set(component)

    @cached_property
    def _backwards(self) -> Graph:
        """Dominance frontiers in the reversed graph are control dependences."""
        return Graph(self.predecessors, self.exit, self.budget)

    def guards(self, block: int, start: int) -> set[int]:
        """The branches, from its dominator `start` on, that decide whether `block` runs."""
        if start == block:
            return set()
        if block not in self._guards:
            self._guards[block] = self._backwards.joins([block]) if block in self._backwards.rank else set()
        return {branch for branch in self._guards[block] if self.common_dominator(branch, start) == start}

    def deciders(self, outcomes: Mapping[Edge, object], start: int, within: Set[int] | None = None) -> set[int]:
        """The branches, from `start` on, that decide which outcome is met first. Edges may share an outcome.

        A branch decides if its sides can reach different outcomes or different deciding branches. One whose sides meet
        again first does not, nor does one that only has a side which leads to no outcome at all.
        """
        bits: dict[object, int] = {}
        ends = {edge: bits.setdefault(outcome, 1 << len(bits)) for edge, outcome in outcomes.items()}
        if len(bits) < 2:
            return set()
        reach = {source: 0 for source, _ in ends}
        region = list(reach)
        for block in region:
            for source in self.predecessors[block] if block != start else ():
                if source not in reach and (within is None or source in within):
                    reach[source] = 0
                    region.append(source)
        region.sort(key=self.rank.__getitem__, reverse=True)

        # Of each block, the outcomes that it meets at once, and the blocks of the region that it goes on to.
        direct = {block: [ends[block, to] for to in self.successors[block] if (block, to) in ends] for block in region}
        onward = {
            block: [to for to in self.successors[block] if to in reach and to != start and (block, to) not in ends]
            for block in region
        }
        for (source, _), bit in ends.items():
            reach[source] |= bit
        found: set[int] = set()
        undecided = [block for block in region if len(direct[block]) + len(onward[block]) > 1]
        while True:
            changed = True
            while changed:
                self.budget.spend(len(region))
                changed = False
                for block in region:
                    for successor in onward[block]:
                        if reach[successor] & ~reach[block]:
                            reach[block] |= reach[successor]
                            changed = True
            count = len(found)
            for block in undecided:
                if len({*direct[block], *[reach[successor] for successor in onward[block]]} - {0}) > 1:
                    found.add(block)
            if len(found) == count:
                return found
            for block in found.intersection(undecided):
                reach[block] |= bits.setdefault(("branch", block), 1 << len(bits))
            undecided = [block for block in undecided if block not in found]
