"""The user's line behind an op."""

from __future__ import annotations

import os
from typing import Any

from ... import kit

_MOST_OPS = 20_000


def as_row(where: str | None) -> str | None:
    """Drops the directory from a location, since slashes would nest the row like a layer path."""
    return where and os.path.basename(where)


def line_of(op: Any) -> str | None:
    return as_row(where_of(op))


def where_of(op: Any) -> str | None:
    """The user's line that made an op. In a function, only lines inside the function count."""
    for file, line, function, *_ in reversed(list(op.traceback)):
        if function == "func_graph_from_py_func":
            break
        if kit.frames.is_user_file(file):
            return f"{kit.frames.source(file).file}:{line}"
    return None


def equation_of(op: Any) -> str | None:
    return os.fsdecode(op.get_attr("equation")) if op.type in ("Einsum", "XlaEinsum") else None


def note_session_graph(graph: Any, notes: kit.ModelNotes, first: int) -> None:
    """Notes the variables, and the lines of ops from index `first` on. The trace has the rest."""
    for op in graph.get_operations()[first:_MOST_OPS]:
        top, equation = op.name.partition("/")[0], equation_of(op)
        if equation is not None and "gradients" not in op.name:
            notes.equations.append((op.name, equation))
        if notes.is_new(("line", top)):
            line = line_of(op)
            if line is not None:
                notes.loose.append((top, line))
    for variable in graph.get_collection("variables"):
        name, size = variable.name.split(":")[0], variable.shape.num_elements()
        if size is not None and not variable.dtype.is_integer and notes.is_new(("variable", name)):
            notes.variables.append((name, size))
