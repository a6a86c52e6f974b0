"""The calls in the Python that Inductor generates for a graph, and the values between them."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

_KERNEL = re.compile(r"(?ms)^(\w+) = async_compile\.\w+\(.*?^'''")
_POINTER = re.compile(r"\b(in_out|in|out)_ptr(\d+)")
_EXTERNAL = ("extern_kernels.", "aten.", "torch.ops.")
_SOURCES = re.compile(r"# .*Source Nodes: \[(.*?)\]")
_PRODUCT = re.compile(r"attention|convolution|rnn|linear|mm(?=\b|_)")
_FUSED = ("cpp_", "triton_p", "triton_r")


class Call:
    def __init__(self, name: str, line: int, sources: list[str]) -> None:
        self.name, self.line = name, line
        self.sources = sources
        """The names that its comment gives: Dynamo's in a forward pass. C++ kernels have none."""
        found = None if name.startswith(_FUSED) else _PRODUCT.search(name)
        self.product = found[0] if found else ""
        """Its kind, if it is a matrix product or the like."""
        self.reads: list[Value] = []
        self.writes: list[Value] = []


class Value:
    """A buffer, until it is reused."""

    def __init__(self) -> None:
        self.writers: list[Call] = []
        self.readers: list[Call] = []


class Wrapper(NamedTuple):
    calls: list[Call]
    inputs: list[Value]
    outputs: list[Value | None]


def parse(source: str) -> Wrapper:
    nodes = (one for top in ast.parse(source).body for one in (top, *getattr(top, "body", ())))
    function = next(one for one in nodes if isinstance(one, ast.FunctionDef) and one.name == "call")
    reader = _Reader(source)
    for statement in _statements(function.body):
        reader.read(statement)
    return reader.wrapper


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield from _statements(statement.body) if isinstance(statement, ast.With) else [statement]


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return str(getattr(node, "id", ""))


class _Reader:
    def __init__(self, source: str) -> None:
        self.wrapper, self._lines = Wrapper([], [], []), source.split("\n")
        self._values: dict[str, Value] = {}
        self._reused: dict[Value, Value] = {}
        self._pointers = {
            kernel[1]: [role for role, _ in dict.fromkeys(_POINTER.findall(kernel[0]))]
            for kernel in _KERNEL.finditer(source)
        }

    def read(self, statement: ast.stmt) -> None:
        value = getattr(statement, "value", None)
        names = [_dotted(one) for t in getattr(statement, "targets", ()) for one in ast.walk(t)]
        names = list(filter(None, names))
        called = _dotted(value.func) if isinstance(value, ast.Call) else ""
        if value is None:
            return
        if isinstance(statement, ast.Return):
            parts = getattr(value, "elts", ())
            self.wrapper.outputs.extend(next(iter(self._inside(one)), None) for one in parts)
        elif _dotted(value) == "args":
            self.wrapper.inputs.extend(self._values.setdefault(name, Value()) for name in names)
        elif called.partition(".")[0] in self._pointers or called.startswith(_EXTERNAL):
            self._call(called, value, names)
        elif names:
            made = same = next(iter(self._inside(value)), None) or Value()
            if self._lines[statement.lineno - 1].endswith("# reuse"):
                made = Value()
                self._reused[made] = same
            elif isinstance(value, ast.Subscript):  # one of a call's several results
                made = Value()
                made.writers = same.writers
                for call in same.writers:
                    call.writes.append(made)
            self._values[names[0]] = made

    def _inside(self, node: ast.AST) -> list[Value]:
        names = (one.id for one in ast.walk(node) if isinstance(one, ast.Name))
        return [self._values[name] for name in names if name in self._values]

    def _call(self, name: str, node: ast.Call, results: list[str]) -> None:
        since = self.wrapper.calls[-1].line if self.wrapper.calls else 0
        said = [_SOURCES.match(line.strip()) for line in self._lines[since : node.lineno]]
        sources = [found[1].split(", ") for found in said if found][-1:]
        if ".higher_order." in name and node.args:  # it runs its first argument
            name = _dotted(node.args[0]) or name
        call = Call(name, node.lineno, sources[0] if sources else [])
        given = [value for one in node.args for value in self._inside(one)]
        roles = self._pointers.get(name.partition(".")[0])
        if roles is None:
            call.reads = given
            call.writes = [v for k in node.keywords if k.arg == "out" for v in self._inside(k)]
            call.writes += [self._values.setdefault(one, Value()) for one in results]
            call.writes = call.writes or given[:1]
        else:
            roles = roles if len(roles) >= len(given) else ["in"] * (len(given) - 1) + ["out"]
            pairs = list(zip(roles, given))
            call.reads = [self._reused.get(v, v) for role, v in pairs if role == "in_out"]
            call.reads += [value for role, value in pairs if role != "out"]
            call.writes = [value for role, value in pairs if role != "in"]
        for value in call.reads:
            value.readers.append(call)
        for value in call.writes:
            value.writers.append(call)
        self.wrapper.calls.append(call)
