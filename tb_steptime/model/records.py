"""The recorder's records. `docs/log-format.md` says what each field means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, Union

from msgspec import Meta, Struct, field

Frame = tuple[str, str, int | None, bool | int]
"""Function, file, line, and whether it is the user's code."""
Natural = Annotated[int, Meta(ge=0, le=1 << 62)]
Plain = bool | int | str | None


class _Record(Struct, tag_field="type", kw_only=True):
    pass


class Process(_Record, tag="process"):
    start: int
    pid: int = 0
    host: str = ""
    python: str | None = None
    task: str | None = None
    parent: int | None = None
    command: int | None = None
    pid_namespace: str | None = None
    uid: str | None = None
    directory: str | None = None
    started_in: str | None = None
    cores: Natural | None = None
    memory_bytes: Natural | None = None


class Task(_Record, tag="task"):
    task: str | None = None


class Profiled(_Record, tag="capture"):
    path: str
    start: int | None = None
    lingers: bool = False


class Frameworks(_Record, tag="frameworks"):
    versions: dict[str, str]
    backend: str | None = None


class Steps(_Record, tag="steps"):
    kind: list[str]
    name: list[str]
    number: list[int]
    start: list[int]
    duration_ns: list[int]
    count: list[int]
    traced: list[int | bool]
    wait_ns: list[int | None] = field(default_factory=list)
    wait_end: list[int | None] = field(default_factory=list)
    program: list[int] = field(default_factory=list)
    input_ns: list[int] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    batches: list[int] = field(default_factory=list)
    eval_mode: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        for column in ("input_ns", "program", "examples", "tokens", "batches", "eval_mode"):
            setattr(self, column, getattr(self, column) or [0] * len(self.start))
        self.wait_ns = self.wait_ns or [None] * len(self.start)
        self.wait_end = self.wait_end or [None] * len(self.start)
        if len({len(getattr(self, column)) for column in self.__struct_fields__}) > 1:
            raise ValueError("its lists differ in length")


class Epoch(_Record, tag="epoch"):
    number: int
    start: int
    duration_ns: int


class Program(_Record, tag="program"):
    id: Natural
    where: str | None = None


class Data(Struct, frozen=True):
    kind: str = "other"
    name: str | None = None
    defined: str | None = None
    rows: Natural | None = None
    bytes: Natural | None = None
    batches: Natural | None = None
    workers: int | None = None


class FitBegin(_Record, tag="fit_begin"):
    start: Natural
    where: str | None = None
    model: str | None = None
    program: Natural = 0
    batch_size: Natural | None = None
    callers: list[str] = field(default_factory=list)
    data: Data = Data()
    labels: Data | None = None
    validation: Data | None = None
    options: dict[str, Plain] = field(default_factory=dict)
    monitors: list[str] = field(default_factory=list)
    trainer: str = "keras"


class Loop(_Record, tag="loop"):
    method: str
    start: Natural
    duration_ns: Natural
    where: str | None = None
    called: str | None = None
    data: Data = Data()


class Iterator(_Record, tag="iterator"):
    start: Natural
    duration_ns: Natural
    where: str | None = None
    called: str | None = None
    stage: str | None = None
    fresh: bool = False


class Loader(_Record, tag="loader"):
    name: str
    where: str | None = None
    made_by: str | None = None
    keyword: str | None = None
    dataset: str = ""
    defined: str | None = None
    iterable: bool = False
    batch_size: Natural | None = None
    workers: Natural = 0
    persistent: bool = False
    pinned: bool = False


class Option(_Record, tag="option"):
    name: str
    where: str | None = None
    values: dict[str, Plain] = field(default_factory=dict)


class LineSample(Struct, frozen=True, array_like=True):
    during: str
    ns: Natural
    where: str | None
    function: str | None
    activity: str
    call: str | None = None
    callback: str | None = None
    loop: str | None = None
    detail: str | None = None
    stack: str | None = None


class Lines(_Record, tag="lines"):
    start: Natural
    duration_ns: Natural
    rows: list[LineSample]


class Frames(_Record, tag="frames"):
    frames: dict[str, tuple[str | None, Frame]]


class Source(_Record, tag="source"):
    hashes: dict[str, str | None] = field(default_factory=dict)
    lines: dict[str, str] = field(default_factory=dict)


class Crash(_Record, tag="crash"):
    time: Natural
    error: str
    where: str | None = None
    step: int | None = None
    held: dict[str, Natural] = field(default_factory=dict)


class DtypeProbe(_Record, tag="dtype_probe"):
    dtype: str
    ns: dict[str, Natural]
    float32_ns: dict[str, Natural]


class ShapeCompile(_Record, tag="shape_compile"):
    function: str
    start: Natural
    duration_ns: Natural
    where: str | None = None
    count: int = 1
    shapes: list[list[int]] = field(default_factory=list)


class FitEnd(_Record, tag="fit_end"):
    time: Natural
    parameters: Natural | None = None


class Span(_Record, tag="span"):
    name: str
    start: int
    duration_ns: int


class Sample(_Record, tag="sample"):
    time: int
    rss_bytes: int | None = None
    graph_ops: int | None = None
    cpu_ns: int | None = None
    device_bytes: Natural | None = None
    device_peak_bytes: Natural | None = None
    own_bytes: Natural = 0
    fetch_ns: Natural = 0
    fetch_cpu_ns: Natural = 0
    core_ns: Natural | None = None
    core_wait_ns: Natural | None = None
    throttled_ns: Natural | None = None


class Padding(_Record, tag="padding"):
    """The padded length of a traced step's batch, and how many positions any sequence uses."""

    time: int
    length: Natural
    used: Natural
    where: str | None = None


class SaveBegin(_Record, tag="save_begin"):
    id: int
    kind: Literal["save", "load"]
    start: int
    api: str | None = None
    path: str | None = None
    step: int | None = None
    where: str | None = None


class SaveEnd(_Record, tag="save_end"):
    id: int
    duration_ns: int
    path: str | None = None
    bytes: int | None = None
    variables: int | None = None
    error: str | None = None
    background: bool = False
    call_count: int = 0
    call_ns: int = 0
    first_calls: int = 0
    calls: list[tuple[int, int, str]] = field(default_factory=list)
    caller: str | None = None
    caller_stack: list[Frame] | None = None


class SaveDone(_Record, tag="save_done"):
    id: int
    time: Natural
    bytes: Natural | None = None
    error: str | None = None


class SaveWait(_Record, tag="save_wait"):
    start: int
    duration_ns: int
    where: str | None = None


class Stacks(_Record, tag="stacks"):
    during: str
    start: int
    duration_ns: int
    stacks: list[tuple[list[Frame], int]]
    save: int | None = None
    cpu_ns: Natural | None = None


class Growth(_Record, tag="growth"):
    time: int
    what: str
    added: int
    total: int | None = None
    types: dict[str, int] = field(default_factory=dict)
    where: str | None = None
    function: str | None = None
    steps: int = 1
    build_ns: int | None = None
    functions: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)
    graph: int | None = None


class Change(Struct):
    argument: str
    was: str
    now: str
    how: str


class Compile(_Record, tag="compile"):
    function: str
    start: int
    duration_ns: int
    where: str | None = None
    defined: str | None = None
    count: int = 1
    fresh: bool = False
    changed: list[Change] = field(default_factory=list)


class Layer(Struct):
    path: str
    class_name: str | None = field(name="class", default=None)
    scopes: list[str] = field(default_factory=list)


class Layers(_Record, tag="layers"):
    layers: list[Layer]
    optimizer_scopes: list[str] = field(default_factory=list)


class LayerFacts(Struct, frozen=True):
    path: str
    class_name: str | None = field(name="class", default=None)
    parameters: Natural | None = None
    output_shape: tuple[Natural | None, ...] | None = None
    dtype: str | None = None


class Model(_Record, tag="model"):
    id: Natural
    layers: list[LayerFacts] = field(default_factory=list)
    ops: list[tuple[str, str, list[str]]] = field(default_factory=list)
    variables: dict[str, Natural] = field(default_factory=dict)
    loose: dict[str, str] = field(default_factory=dict)
    equations: dict[str, str] = field(default_factory=dict)


class Product(Struct, array_like=True):
    times: Natural
    row: str
    op: str
    type: str
    inputs: list[list[Natural] | None]
    output: list[Natural] | None
    options: str | list[Natural] | None


class Products(_Record, tag="products"):
    id: Natural
    products: list[Product]


class TracedStep(_Record, tag="traced_step"):
    start: Natural
    duration_ns: Natural
    models: list[Natural] = field(default_factory=list)
    products: Natural | None = None
    flops: dict[str, Natural | None] = field(default_factory=dict)
    op_flops: dict[str, Natural | None] = field(default_factory=dict)
    batch_size: Natural | None = None
    begins_pass: bool = False
    micro_batches: Natural = 1
    traced_micro_batches: Natural = 1
    cut: str | None = None


class Shortfall(_Record, tag="shortfall"):
    time: Natural
    cost_ns: Natural = 0
    budget: float | None = None


class Stage(Struct):
    name: str
    type: str
    input: str | None = None
    function: str | None = None
    defined: str | None = None
    where: str | None = None
    parallel: bool | int | None = None
    inputs: list[str | None] = field(default_factory=list)
    made_by: str | None = None
    count: int | None = None
    element_bytes: Natural | None = None
    op_types: list[str] | None = None
    batch_size: Natural | None = None


class Dataset(_Record, tag="dataset"):
    stages: list[Stage]


class Overhead(_Record, tag="overhead"):
    what: str
    start: int
    duration_ns: int


class Notice(_Record, tag="notice"):
    time: int
    text: str
    topic: str | None = None


class Thread(Struct, frozen=True, array_like=True):
    role: str
    worker: int | None
    stack: list[Frame]


class Stall(_Record, tag="stall"):
    time: Natural
    since: Natural
    state: str
    where: str | None = None
    threads: list[Thread] = field(default_factory=list)


class Terminated(_Record, tag="terminated"):
    time: int


class End(_Record, tag="end"):
    time: int


if TYPE_CHECKING:
    Record = _Record
else:  # msgspec decodes a union by its members' tags
    Record = Union[tuple(_Record.__subclasses__())]  # noqa: UP007

R = TypeVar("R", bound=_Record)


def select(records: Iterable[Record], kind: type[R]) -> list[R]:
    return [record for record in records if type(record) is kind]


def framework_versions(records: Iterable[Record]) -> dict[str, str]:
    return {k: v for record in select(records, Frameworks) for k, v in record.versions.items()}
