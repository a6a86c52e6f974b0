"""What a traced function does, from its jaxpr: whether it trains, and its products."""

from __future__ import annotations

import re
import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from typing import Any, Iterator

from ... import kit

_PRODUCTS = ("dot_general", "conv_general_dilated")
_EVALUATES = re.compile(r"(?i)test|eval|valid|accuracy|loss|metric")
_UNKNOWN_TIMES = ("while", "cond")

by_jaxpr: weakref.WeakKeyDictionary[Any, Graph] = weakref.WeakKeyDictionary()


class Graph:
    """One trace of an outermost function."""

    def __init__(self, name: str) -> None:
        self.name, self.notes = name, kit.ModelNotes()
        self.kind = "other"
        """A step's kind, or "update" for an optimizer's update by itself."""
        self.updates = self.initializes = False
        self.products: Counter[kit.Product] = Counter()
        self.inputs = kit.Step.inputs
        self.holdings: list[kit.Holding] = []

    def note_plan(self, plan: Any) -> None:
        """Takes XLA's plan for the memory of one device."""
        results = plan.output_size_in_bytes - plan.alias_size_in_bytes
        given, scratch = int(plan.argument_size_in_bytes + results), int(plan.temp_size_in_bytes)
        self.holdings = [("other", "", given), ("temporary", "", scratch)]

    def read(self, jaxpr: Any) -> None:
        trains = False
        for scope, times, equation in _equations(jaxpr, f"jit({self.name})", 1):
            if "transpose(" in scope:
                trains = True
            elif equation.primitive.name in _PRODUCTS:
                product = _product(scope, equation, is_countable=times is not None)
                self.products[product] += 1 if times is None else times
        if trains or self.updates:
            self.kind = "train" if trains else "update"
        elif self.initializes or "init" in self.name:
            self.kind = "init"
        elif self.products or self.notes.layers:
            self.kind = "eval" if _EVALUATES.search(self.name) else "predict"
        self._count_inputs(getattr(jaxpr, "jaxpr", jaxpr))

    def _count_inputs(self, jaxpr: Any) -> None:
        """The data is the arrays that no result is shaped like, as weights and their state are.

        It is a batch if all of it has one first axis, which a product has too.
        """
        given, results = (_arrays(each) for each in (jaxpr.invars, jaxpr.outvars))
        data = [(shape, dtype) for shape, dtype in given - results if shape and dtype != "uint32"]
        sizes = {shape[0] for shape, _ in data}
        firsts = {shape[0] for one in self.products for shape in one.inputs if shape}
        if len(sizes) == 1 and sizes <= firsts:
            (rows, *rest), dtype = data[0]
            are_ids = len(rest) == 1 and dtype in ("int32", "int64", "uint16")
            self.inputs = rows, rows * rest[0] if are_ids else 0, 1, 0


def _arrays(variables: Any) -> Counter[tuple[tuple[int, ...], str]]:
    values = (one.aval for one in variables if hasattr(one.aval, "dtype"))
    return Counter((tuple(value.shape), str(value.dtype)) for value in values)


class _Tracing(threading.local):
    graph: Graph | None = None


_tracing = _Tracing()


def being_traced() -> Graph | None:
    return _tracing.graph


@contextmanager
def tracing(name: str) -> Iterator[Graph]:
    graph = _tracing.graph = Graph(name)
    try:
        yield graph
    finally:
        _tracing.graph = None


def _equations(jaxpr: Any, outer: str, times: int | None) -> Iterator[tuple[str, int | None, Any]]:
    """Yields each equation with its scope as the HLO will spell it, and its run count if known."""
    for equation in jaxpr.eqns:
        own = str(equation.source_info.name_stack)
        scope, name = f"{outer}/{own}" if own else outer, equation.primitive.name
        yield scope, times, equation
        inner = None if name in _UNKNOWN_TIMES else times
        if name == "scan" and inner:
            inner *= equation.params["length"]
        for value in equation.params.values():
            for body in value if isinstance(value, tuple) else (value,):
                if hasattr(body, "eqns"):
                    yield from _equations(body, scope, inner)


def _product(scope: str, equation: Any, is_countable: bool) -> kit.Product:
    name, numbers = equation.primitive.name, equation.params["dimension_numbers"]
    if name == "dot_general":
        options = numbers[0][0]
    else:
        options = numbers.rhs_spec[0], *equation.params["lhs_dilation"]
    tensors = *equation.invars[:2], equation.outvars[0]
    *inputs, output = (tuple(map(int, t.aval.shape)) if is_countable else None for t in tensors)
    return kit.Product("", f"{scope}/{name}", name, tuple(inputs), output, (*map(int, options),))
