"""A function's control flow: dominators, loops, and which branches decide between outcomes."""

from collections.abc import Iterable, Iterator, Mapping, Set

from .program import Block, Budget

Edge = tuple[int, int]


class Flow:
    """The graph of the reachable blocks. One block more than the function has, `exit`, follows every return."""

    def __init__(self, blocks: list[Block], budget: Budget) -> None:
        self.budget = budget
        self.exit = len(blocks)
        self.successors = [[self.exit] if block.returns else list(dict.fromkeys(block.successors)) for block in blocks]
        self.successors.append([])
        self._drop_traps()
        self.order = self._reverse_postorder()
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.predecessors: list[list[int]] = [[] for _ in self.successors]
        for block in self.order:
            for successor in self.successors[block]:
                self.predecessors[successor].append(block)
        self.dominator = self._dominators()
        self._frontiers: dict[int, set[int]] | None = None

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

    def _reverse_postorder(self) -> list[int]:
        order, seen, stack = [], {0}, [(0, iter(self.successors[0]))]
        while stack:
            for successor in stack[-1][1]:
                if successor not in seen:
                    seen.add(successor)
                    stack.append((successor, iter(self.successors[successor])))
                    break
            else:
                order.append(stack.pop()[0])
        return order[::-1]

    def _dominators(self) -> dict[int, int]:
        self.dominator = {0: 0}
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                known = [source for source in self.predecessors[block] if source in self.dominator]
                common = known[0]
                for source in known[1:]:
                    common = self.common_dominator(common, source)
                if self.dominator.get(block) != common:
                    self.dominator[block], changed = common, True
        return self.dominator

    def common_dominator(self, one: int, other: int) -> int:
        steps = 1
        while one != other:
            steps += 1
            if self.rank[one] > self.rank[other]:
                one = self.dominator[one]
            else:
                other = self.dominator[other]
        self.budget.spend(steps // 8 + 1)
        return one

    def joins(self, blocks: Iterable[int]) -> set[int]:
        """Where values assigned in `blocks` meet others: the iterated dominance frontier."""
        if self._frontiers is None:
            self._frontiers = {block: set() for block in self.order}
            for block in self.order:
                for source in self.predecessors[block]:
                    while source != self.dominator[block] and block not in self._frontiers[source]:
                        self.budget.spend(1)
                        self._frontiers[source].add(block)
                        source = self.dominator[source]
        found: set[int] = set()
        pending = list(blocks)
        while pending:
            fresh = self._frontiers[pending.pop()] - found
            self.budget.spend(1 + len(fresh))
            found |= fresh
            pending += fresh
        return found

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

    def guards(self, block: int, goal: int) -> set[int]:
        """The branches that decide whether `block` runs on the way to `goal`."""
        if block not in self.rank or goal not in self.rank:
            return set()
        start = self.common_dominator(block, goal)
        if start == block:
            return set()
        outcomes: dict[Edge, object] = {
            (source, end): end for end in (block, goal) for source in self.predecessors[end]
        }
        if start == goal:  # `block` runs before `goal` only in an earlier turn of a loop
            outcomes = {edge: end for edge, end in outcomes.items() if self.common_dominator(edge[0], goal) == goal}
        return self.deciders(outcomes, start)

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

        def sides(block: int) -> list[int]:
            return [
                ends.get((block, successor)) or (reach.get(successor, 0) if successor != start else 0)
                for successor in self.successors[block]
            ]

        found: set[int] = set()
        while True:
            changed = True
            while changed:
                self.budget.spend(len(region))
                changed = False
                for block in region:
                    before = reach[block]
                    for side in sides(block):
                        reach[block] |= side
                    changed |= reach[block] != before
            fresh = [block for block in region if block not in found and len(set(sides(block)) - {0}) > 1]
            if not fresh:
                return found
            for block in fresh:
                reach[block] |= 1 << (len(bits) + len(found))
                found.add(block)
