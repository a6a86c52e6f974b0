"""The recorder's notes on a model. They take precedence over what op names suggest."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from ..model.ops import Phase
from ..model.records import Layers, Model, Record, framework_versions, select


class Known(Struct, frozen=True):
    scopes: dict[str, str] = field(default_factory=dict)
    """The real layer behind each name scope."""
    optimizers: tuple[str, ...] = ()
    """The name scopes of the optimizers."""
    bare_loops: str | None = None
    """The row of loops that have no scope at all."""
    ops: dict[str, tuple[str, Phase]] = field(default_factory=dict)
    """Row and phase, by the name that an op has in its own function."""
    loose: dict[str, str] = field(default_factory=dict)
    """For an op or a top-level scope that has no layer: its variable, or the user's line."""
    variables: dict[str, int] = field(default_factory=dict)
    """The sizes of the variables that no layer lists."""
    lines: dict[str, str] = field(default_factory=dict)
    """The user's line, by the name that an op has in its own function."""

    def __hash__(self) -> int:
        return hash((len(self.scopes), len(self.ops), len(self.loose)))

    @classmethod
    def of(cls, records: Iterable[Record]) -> Known:
        """Returns the facts that apply to all the models of a run."""
        records = list(records)
        lists = select(records, Layers)
        layers = [layer for record in lists for layer in record.layers]
        # Keras 2 builds an LSTM's or GRU's loop in a function of its own, which drops the scope.
        recurrent = {layer.path for layer in layers if layer.class_name in ("LSTM", "GRU")}
        versions, loops = framework_versions(records), None
        if recurrent and ("tf_keras" in versions or versions.get("keras", "2").startswith("2")):
            loops = min(recurrent) if len(recurrent) == 1 else "(recurrent layers)"
        return cls(
            {scope: layer.path for layer in layers for scope in layer.scopes},
            tuple(sorted({scope for record in lists for scope in record.optimizer_scopes})),
            loops,
        )

    def about(self, models: Iterable[Model], drop_clashes: bool = False) -> Known:
        """Returns a copy with the notes on some graphs.

        Two graphs may use one name for different ops; `drop_clashes` leaves such names out.
        """
        ops: dict[str, tuple[str, Phase]] = {}
        loose: dict[str, str] = {}
        variables: dict[str, int] = {}
        lines: dict[str, str] = {}
        clashes = set()
        for model in models:
            for row, phase, names in model.ops:
                owner = row, Phase.noted(phase)
                clashes |= {name for name in names if ops.get(name, owner) != owner}
                ops |= dict.fromkeys(names, owner)
            clashes |= {name for name, row in model.loose.items() if loose.get(name, row) != row}
            loose |= model.loose
            variables |= model.variables
            lines |= {name: where for where, names in model.lines.items() for name in names}
        for name in clashes if drop_clashes else ():
            ops.pop(name, None)
            loose.pop(name, None)
        return replace(self, ops=ops, loose=loose, variables=variables, lines=lines)


NOTHING = Known()
