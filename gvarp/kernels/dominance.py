"""Dominators and dominance frontiers of a directed graph, after Cooper, Harvey and Kennedy."""

from collections.abc import Iterable

from .program import Budget


class Graph:
    """The blocks that can be reached from `root`, which has no predecessor."""

    def __init__(self, successors: list[list[int]], root: int, budget: Budget) -> None:
        self.successors, self.root, self.budget = successors, root, budget
        self.order = self._reverse_postorder()
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.predecessors: list[list[int]] = [[] for _ in self.successors]
        for block in self.order:
            for successor in self.successors[block]:
                self.predecessors[successor].append(block)
        self.dominator = self._dominators()
        self._frontiers: dict[int, set[int]] | None = None

    def _reverse_postorder(self) -> list[int]:
        order, seen, stack = [], {self.root}, [(self.root, iter(self.successors[self.root]))]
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
        self.dominator = {self.root: self.root}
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
        """The iterated dominance frontier: where values assigned in `blocks` meet others."""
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
