"""Which of Dynamo's nodes each of Inductor's calls computes, or differentiates.

A product is known by its name in a forward pass, and in a backward pass by the parameters and the
saved values that it uses. Any other call computes the nodes between the products around it.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Dict, Iterable, Set

from .nodes import Graph, Node, reach
from .wrapper import Call, Value, Wrapper

Matched = Dict[Call, Set[Node]]


class Pass:
    """A forward or a backward graph.

    Args:
        parameters: For each value that is a parameter or its gradient, the nodes that use it.
        saved: For each input of a backward pass, that value of the forward pass.
    """

    def __init__(
        self,
        graph: Graph,
        wrapper: Wrapper,
        parameters: dict[Value, set[Node]],
        forward: Pass | None = None,
        saved: dict[Value, Value] | None = None,
    ) -> None:
        self.graph, self.wrapper, self.parameters = graph, wrapper, parameters
        self._forward, self._saved = forward, saved or {}
        self.nodes: Matched = {}
        products = [call for call in wrapper.calls if call.product]
        self.products: set[Node] = forward.products if forward else set()
        self.kinds: dict[str, set[Node]] = defaultdict(set)
        self._cursor = -1
        for call in products if forward is None else ():
            self.nodes[call] = self._forward_product(call)
            self.products |= self.nodes[call]
            self.kinds[call.product] |= self.nodes[call]
        for call in products * 2 if forward else ():  # twice, since they tell of each other
            self.nodes[call] = self._backward_product(call)
        self._match_others([call for call in wrapper.calls if not self.nodes.get(call)])

    def _used(self, values: Iterable[Value]) -> set[Node]:
        return {node for value in values for node in self.parameters.get(value, ())}

    def _named(self, call: Call) -> set[Node]:
        """Graphs inside a graph repeat names. The node nearest to the last product is meant."""
        alike = (self.graph.by_name.get(name) for name in call.sources if not self._forward)
        return {min(some, key=lambda one: abs(one.index - self._cursor)) for some in alike if some}

    def _forward_product(self, call: Call) -> set[Node]:
        """Its comment also names the nodes that made its inputs."""
        named, used = {one for one in self._named(call) if one.computes}, self._used(call.reads)
        found = sorted(named & used or used - self.products or named, key=lambda one: one.index)
        self._cursor = found[-1].index if found else self._cursor
        return set(found[-1:])

    def _backward_product(self, call: Call) -> set[Node]:
        before = self._forward.nodes if self._forward else {}
        alike = self._forward.kinds[call.product] if self._forward else set()
        saved = [self._saved[value] for value in call.reads if value in self._saved]
        casts = [v for one in _feeding(call) if not one.product for v in one.reads]
        casts += [v for one in _fed(call) if not one.product for v in one.writes]
        siblings = [one for v in call.reads if v not in self._saved for one in v.readers]
        clues = (
            (256, [self._used(call.reads + call.writes)]),
            (32, [before.get(one, set()) for v in saved for one in v.readers if one.product]),
            (16, [before.get(one, set()) for v in saved for one in v.writers if one.product]),
            (4, [self.nodes.get(one, set()) for one in siblings if one is not call]),
            (1, [self._used(casts)]),
        )
        scores: dict[Node, int] = defaultdict(int)
        for weight, sets in clues:
            for node in (node for nodes in sets for node in nodes & alike):
                scores[node] += weight
        best = max(scores.values(), default=0)
        return {node for node, score in scores.items() if score == best}

    def _match_others(self, calls: list[Call]) -> None:
        sides = {call: self._sides(call) for call in calls}
        between = {call: after & before for call, (after, before) in sides.items()}
        free = {one for one in self.graph.nodes if one.computes} - self.products
        unclaimed = free.difference(*between.values())
        before = self._forward.nodes if self._forward else {}
        self._cursor = -1
        for call in self.wrapper.calls:
            if call not in sides:
                self._cursor = max(one.index for one in self.nodes[call])
                continue
            saved = [self._saved[value] for value in call.reads if value in self._saved]
            used = self._used(call.reads + call.writes)
            near = unclaimed & (sides[call][0] | sides[call][1])
            makers = {n for v in saved for c in v.writers + v.readers for n in before.get(c, ())}
            found = self._named(call) & free or between[call] & free or near & makers or near
            self.nodes[call] = found | (used - self.products or used) or makers & free
        # What is left goes with the calls that it works for, or else that it works on.
        for others, order in ((_fed, calls[::-1]), (_feeding, calls)):
            for call in (call for call in order if not self.nodes[call]):
                self.nodes[call] = {node for one in others(call) for node in self.nodes[one]}
        for call in calls:
            self.nodes[call] = self.nodes[call] or unclaimed

    def _sides(self, call: Call) -> tuple[set[Node], set[Node]]:
        """The nodes after the products on one side of a call, and before those on the other."""
        ends = [
            {node for one in others if one.product for node in self.nodes.get(one, ())}
            for others in (_feeding(call), _fed(call))
        ]
        first, last = ends[::-1] if self._forward else ends

        def is_free(node: Node) -> bool:
            return node not in self.products

        return reach(first, "users", is_free), reach(last, "inputs", is_free)


def _feeding(call: Call) -> list[Call]:
    return [one for value in call.reads for one in value.writers if one.line < call.line]


def _fed(call: Call) -> list[Call]:
    return [one for value in call.writes for one in value.readers if one.line > call.line]
