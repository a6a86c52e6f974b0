"""Dynamo's graph: the module that each node ran in, and the nodes that use each parameter."""

from __future__ import annotations

import sys
import weakref
from typing import Any, Callable, Iterable

from .. import tensors

_VIEWS = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "detach"),
    *("transpose", "permute", "t", "split", "chunk", "unbind", "getitem", "getattr"),
}


class Node:
    def __init__(self, index: int, modules: list[weakref.ref[Any]], computes: bool) -> None:
        self.index, self.computes = index, computes
        self.modules = modules
        """From the outermost."""
        self.inputs: list[Node] = []
        self.users: list[Node] = []
        self.output: dict[str, object] = {}


def reach(starts: Iterable[Node], side: str, passes: Callable[[Node], bool]) -> set[Node]:
    """The nodes that `passes`, and that such nodes lead to along `inputs` or `users`."""
    found: set[Node] = set()
    waiting = list(starts)
    while waiting:
        new = [one for one in getattr(waiting.pop(), side) if one not in found and passes(one)]
        found.update(new)
        waiting += new
    return found


class Graph:
    """`modules` has the module behind each key of a node's `nn_module_stack`, which leaves out
    the `owner`: the module whose own method was compiled, if any.
    """

    def __init__(
        self, traced: Any, given: list[Any], modules: dict[str, weakref.ref[Any]], owner: Any
    ) -> None:
        self.nodes: list[Node] = []
        self.by_name: dict[str, list[Node]] = {}
        self._modules, parameter = modules, sys.modules["torch"].nn.Parameter
        inputs = [Node(-1, [], False) for _ in given]
        self._add(traced, inputs, [] if owner is None else [weakref.ref(owner)])
        self._parameters = {
            tensors.address(one): node
            for one, node in zip(given, inputs)
            if isinstance(one, parameter)
        }

    def users_of(self, tensor: Any) -> set[Node]:
        """The nodes that compute with a parameter."""
        node = self._parameters.get(tensors.address(tensor))
        views = {node, *reach([node], "users", lambda one: not one.computes)} if node else set()
        return {user for view in views for user in view.users if user.computes}

    def _add(self, traced: Any, inputs: list[Node], outer: list[weakref.ref[Any]]) -> list[Node]:
        """Adds a graph, with the graphs inside it, as checkpointing makes. Returns its results."""
        made: dict[Any, Node] = {}
        given = iter(inputs)
        for one in traced.graph.nodes:
            sources = [made[each] for each in one.all_input_nodes if each in made]
            if one.op == "output":
                return sources
            if one.op == "placeholder":
                made[one] = next(given, None) or Node(-1, [], False)
            elif one.op != "get_attr":
                keys = (key.partition("@")[0] for key in one.meta.get("nn_module_stack", ()))
                modules = [self._modules[key] for key in keys if key in self._modules] or outer
                named = (each.target for each in one.all_input_nodes if each.op == "get_attr")
                parts = (getattr(traced, name, None) for name in named)
                inner = [part for part in parts if hasattr(part, "graph")][:1]
                for part in inner:
                    sources = self._add(part, sources, modules)
                made[one] = self._node(one, modules, sources, computes=not inner)
        return []

    def _node(self, one: Any, modules: list[Any], sources: list[Node], computes: bool) -> Node:
        value = one.meta.get("example_value")
        results = list(tensors.inside(value))
        is_view = getattr(one.target, "__name__", one.target) in _VIEWS
        node = Node(len(self.nodes), modules, computes and bool(results) and not is_view)
        node.inputs, node.output = sources, tensors.described(value)
        for source in sources:
            source.users.append(node)
        self.nodes.append(node)
        self.by_name.setdefault(one.name, []).append(node)
        return node
