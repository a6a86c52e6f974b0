"""One capture of ops: a RunMetadata, a Chrome trace or a profile. Times are integer nanoseconds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from .identity import Fingerprint
from .memory import Changes
from .ops import Category, Phase

if TYPE_CHECKING:  # the command loads this module before it has prepared for NumPy
    import numpy as np
    from numpy.typing import NDArray

    Ints = NDArray[np.int64]


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where a capture comes from."""

    source: str
    host: str = ""
    number: int | None = None
    """The user's number for the step, if the capture is one step."""
    clock: int = 0
    """What to add to the capture's own times to put them on its producer's clock."""
    run: str | None = None
    """Set if the file names the run, as a merged trace does."""


class Lane(Struct, frozen=True, array_like=True):
    device: str
    thread: str


class Op(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """The op that a span executes. The same op recurs in every step, so spans store its index."""

    name: str
    type: str = ""
    """Empty for spans that are not ops, such as the runtime's own."""
    inputs: tuple[str, ...] = ()
    shapes: str = ""
    layer: str = ""
    """Set if the trace names the layer, which then need not be derived from the op's name."""
    inferred: bool = False
    """The name was taken from a neighbour in the data flow."""
    stage: str = ""
    """The path of the input pipeline stage that this span represents, or that runs this op."""
    category: Category = "compute"
    phase: Phase = Phase.NONE
    scoped: bool = False
    """Whether `name` is a path of name scopes, from which the layer can be derived."""
    dtype: str = ""
    flops: int = 0
    """Computed from the trace's shapes; -1 for a product whose size they don't determine."""
    fused: tuple[str, ...] = ()
    """The ops whose results this compiled instruction produces, if there are several."""
    kernel: str = ""
    """The GPU kernel's own name, where `name` is that of the op that launched it."""
    where: str = ""
    """The user's line that issued it, or its forward op."""


class Mark(Struct, frozen=True, array_like=True):
    """A step within a capture."""

    start: int
    end: int
    number: int | None
    kind: str | None
    basis: Literal["marker", "call", "capture"]
    """A step marker; a repeated function call; or the capture as a whole."""


class Counter(Struct, frozen=True):
    """An allocator's bytes in use."""

    name: str
    time: list[int]
    bytes: list[int]


class Trace(Struct):
    """Spans as columns. `lane` and `op` index `lanes` and `ops`."""

    origin: Origin
    dialect: str
    """The name of the dialect whose conventions it follows."""
    lanes: list[Lane]
    ops: list[Op]
    lane: Ints
    op: Ints
    start: Ints
    duration: Ints
    bytes: Ints
    fingerprint: Fingerprint | None = None
    """Set if it cannot be computed from the columns alone."""
    marks: list[Mark] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    calls: dict[int, int] = field(default_factory=dict)
    """For spans that start or execute a stage's function: the id of that call, by span."""
    allocations: list[tuple[int, str, int]] = field(default_factory=list)
    """Time, op name and bytes, for traces that list memory separately from spans."""
    changes: Changes | None = None
    launches: dict[int, int] = field(default_factory=dict)
    """The launch time of each kernel whose launch was traced, by span."""

    @property
    def end(self) -> Ints:
        return self.start + self.duration

    def keep(self, mask: NDArray[np.bool_]) -> None:
        """Drops the spans outside `mask`."""
        index = mask.cumsum() - 1
        self.calls = {int(index[span]): call for span, call in self.calls.items() if mask[span]}
        self.launches = {int(index[span]): at for span, at in self.launches.items() if mask[span]}
        for column in ("lane", "op", "start", "duration", "bytes"):
            setattr(self, column, getattr(self, column)[mask])

    def specialise(self, spans: Ints, variant: Ints, change: Callable[[Op, int], Op]) -> None:
        """Replaces the op of each of `spans` with `change(op, variant)`."""
        import numpy as np

        if not len(spans):
            return
        width = int(variant.max(initial=0)) + 1
        pairs, index = np.unique(self.op[spans] * width + variant, return_inverse=True)
        self.op[spans] = len(self.ops) + index
        self.ops = self.ops + [change(self.ops[p // width], p % width) for p in pairs.tolist()]
