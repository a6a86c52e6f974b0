"""Traces from an unknown producer. Every span is an op, with a name in TensorFlow's style."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..dialects.dialect import Clues, Dialect
from ..model.trace import Lane, Op, Trace
from .tensorflow.dialect.kinds import kind_of
from .tensorflow.dialect.names import merged_op
from .tensorflow.dialect.ops import is_container, make_op

if TYPE_CHECKING:
    from ..model.intervals import Ints


class _Generic(Dialect):
    name = "generic"
    kind_of = staticmethod(kind_of)

    def recognises(self, clues: Clues) -> bool:
        return True

    def op(self, lane: Lane, name: str, category: object, args: Mapping[str, Any]) -> Op:
        return merged_op(name, args) or make_op(name, name or "unknown")

    def roles(self, trace: Trace) -> Ints:
        from ..dialects import roles

        role = roles.by_op_and_lane(trace)
        roles.drop_derived_lanes(trace, role)
        roles.drop_containers(trace, role, is_container)
        roles.keep_outermost(trace, role)
        roles.find_launches(trace, role)
        return role


GENERIC = _Generic()
