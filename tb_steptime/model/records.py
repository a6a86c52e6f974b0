"""The recorder's records. Their docstrings are the table in `docs/log-format.md`."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, Union

from msgspec import Meta, Struct, field

Frame = tuple[str, str, int | None, bool | int]
"""Function, file, line, and whether it is the user's code."""
Natural = Annotated[int, Meta(ge=0, le=1 << 62)]
Plain = bool | int | str | None


class _Record(Struct, tag_field="type", kw_only=True):
    pass


def _check_lengths(*columns: Sized) -> None:
    if len(set(map(len, columns))) > 1:
        raise ValueError("its lists differ in length")


class Process(_Record, tag="process"):
    """Written first. `start` is that of the process, of `with record()`, or of this log if an
    earlier one was deleted. `uid` is the same in all the logs of one process. `command` is the pid
    of `record`, and `parent` that of a recorded parent. `task` is like `"worker:1"`. Source paths
    are relative to `directory`, and `record` ran in `started_in`. `cores` and `memory_bytes` are a
    container's limits, if lower. It also has `python`, the version.
    """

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
    """Replaces the `task` of `process`, if the script sets `TF_CONFIG` or a rank itself."""

    task: str | None = None


class Profiled(_Record, tag="capture"):
    """For each profile of this process. `path` is its folder, below `steptime/`. With `lingers`,
    the profiler stays attached afterwards. It also has `duration_ns`.
    """

    path: str
    start: int | None = None
    lingers: bool = False


class Frameworks(_Record, tag="frameworks"):
    """At first, and on a change. `versions` is like `{"tensorflow": "1.15.5"}`. `backend` is the
    one that runs the ops; without it, TensorFlow.
    """

    versions: dict[str, str]
    backend: str | None = None


class Steps(_Record, tag="steps"):
    """At every flush: equally long lists, for [steps](#steps). `wait_ns` and `wait_end` are left
    out unless some ran asynchronously, and the lists after `program` if they are all 0.
    """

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
        _check_lengths(*(getattr(self, column) for column in self.__struct_fields__))


class Epoch(_Record, tag="epoch"):
    """At an epoch's end."""

    number: int
    start: int
    duration_ns: int


class Program(_Record, tag="program"):
    """When a compiled model, a function, a set of fetches or an eager optimizer first trains. It
    also has `time`.
    """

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
    """As the first epoch of a `fit` begins. `model` is its name, and `callers` are the user's lines
    that led to it. `data`, `labels` and `validation` are [data](#data). `options` are its plain
    arguments, and `monitors` what its callbacks watch. `trainer` is `lightning` or `transformers`;
    without it, Keras.
    """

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
    """When the `method` `evaluate`, `predict` or `Estimator.train` returns. `called` is what the
    line called: `fit`, for a validation.
    """

    method: str
    start: Natural
    duration_ns: Natural
    where: str | None = None
    called: str | None = None
    data: Data = Data()


class Iterator(_Record, tag="iterator"):
    """For each new iterator of the training thread. `stage` names the dataset's last stage, or a
    loader. `fresh` is true for that loader's first iterator.
    """

    start: Natural
    duration_ns: Natural
    where: str | None = None
    called: str | None = None
    stage: str | None = None
    fresh: bool = False


class Loader(_Record, tag="loader"):
    """When a `DataLoader` with these facts is first read. `dataset` is its class. `made_by` is what
    the line called, and `keyword` the parameter by which that takes the number of workers.
    """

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
    """Once for each line and set of `values` (capped), which are numbers, flags and single words.
    See [options](#options).
    """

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
    """The training thread's samples over one period. See [lines](#lines)."""

    start: Natural
    duration_ns: Natural
    rows: list[LineSample]


class Frames(_Record, tag="frames"):
    """The new frames of the stacks that `lines` refer to: `{id: [caller's id, frame]}`."""

    frames: dict[str, tuple[str | None, Frame]]


class Source(_Record, tag="source"):
    """When there are new files or lines. `hashes` is `{file: SHA-256}`, with null for a file that
    changed after the process began. `lines` is `{where: text}`.
    """

    hashes: dict[str, str | None] = field(default_factory=dict)
    lines: dict[str, str] = field(default_factory=dict)


class Crash(_Record, tag="crash"):
    """When an exception ends the recording, or `sys.exit` with a failure. `step` is the last
    training step. If memory ran out, older logs have `held`: `{layer: bytes}`.
    """

    time: Natural
    error: str
    where: str | None = None
    step: int | None = None
    held: dict[str, Natural] = field(default_factory=dict)


class Holding(Struct, frozen=True, array_like=True):
    kind: str
    layer: str
    bytes: Natural


class Held(_Record, tag="held"):
    """When the memory held as a traced step begins is not that of a recent one. `holdings` is
    `[[kind, layer, bytes], …]`. For JAX it is XLA's plan for the whole step.
    """

    id: Natural
    holdings: list[Holding]


class Variable(Struct, frozen=True):
    name: str
    bytes: Natural
    where: str | None = None
    kept: bool = False


class OutOfMemory(_Record, tag="out_of_memory"):
    """After such a `crash`. Tensors held `bytes` of the `room_bytes` that they could have, as in
    `holdings`. `variables` is `[{"name", "bytes", "where", "kept"}]`, and `where` adds to one.
    """

    bytes: Natural
    holdings: list[Holding]
    variables: list[Variable] = field(default_factory=list)
    layer: str | None = None
    phase: str | None = None
    room_bytes: Natural | None = None


class Cure(Struct, frozen=True):
    name: str
    bytes: Natural
    fits: bool
    growth_bytes: Natural = 0
    variable: str | None = None
    where: str | None = None
    blocks: list[str] = field(default_factory=list)
    more_flops: float = 0
    more_bytes: float = 0
    batch_size: Natural | None = None
    tensors: list[str] = field(default_factory=list)
    has_statistics: bool = False


class Rehearsal(_Record, tag="rehearsal"):
    """After that, the lines from `first` to `last` on fake tensors: their peak `bytes`, its largest
    `lines`, and the growth with each pass. `cures` is `[{"name", "bytes", "fits", …}]`. `obstacle`
    says why it ended early.
    """

    first: str | None = None
    last: str | None = None
    trains: bool = True
    batch_size: Natural | None = None
    bytes: Natural | None = None
    growth_bytes: Natural = 0
    lines: dict[str, Natural] = field(default_factory=dict)
    cures: list[Cure] = field(default_factory=list)
    obstacle: str | None = None


class DtypeProbe(_Record, tag="dtype_probe"):
    """Before the first training step, with a half-precision policy on a CPU. `ns` and `float32_ns`
    are `{op type: the quickest of a few calls}`.
    """

    dtype: str
    ns: dict[str, Natural]
    float32_ns: dict[str, Natural]


class ShapeCompile(_Record, tag="shape_compile"):
    """For each first call with new shapes of a function that XLA compiles and that has an unknown
    dimension. `duration_ns` is the call's, and `count` the shapes so far.
    """

    function: str
    start: Natural
    duration_ns: Natural
    where: str | None = None
    count: int = 1
    shapes: list[list[int]] = field(default_factory=list)


class FitEnd(_Record, tag="fit_end"):
    """When a `fit` returns, if the recording is still on. `parameters` are a Keras model's."""

    time: Natural
    parameters: Natural | None = None


class Span(_Record, tag="span"):
    """At the end of a user's `span()`."""

    name: str
    start: int
    duration_ns: int


class Sample(_Record, tag="sample"):
    """At every flush. `own_bytes` is how much of `rss_bytes` tracing added. `graph_ops` needs a
    session's graph, and `device_*` a GPU. `workers_bytes` is now and then that of the child
    processes, and `available_bytes` what the machine or container has left. The rest are totals so
    far: the process's CPU time (`cpu_ns`); with slow fetches, their time and the training thread's
    CPU time in them; on Linux, that thread's time on a core and waiting for one; and the time for
    which a container's quota held its threads back, which overlaps that wait.
    """

    time: int
    rss_bytes: int | None = None
    graph_ops: int | None = None
    cpu_ns: int | None = None
    device_bytes: Natural | None = None
    device_peak_bytes: Natural | None = None
    own_bytes: Natural = 0
    workers_bytes: Natural | None = None
    available_bytes: Natural | None = None
    fetch_ns: Natural = 0
    fetch_cpu_ns: Natural = 0
    core_ns: Natural | None = None
    core_wait_ns: Natural | None = None
    throttled_ns: Natural | None = None


class Padding(_Record, tag="padding"):
    """After a traced step that has a mask or a padding index. `length` is the padded length, and
    `used` the positions that at least one sequence uses.
    """

    time: int
    length: Natural
    used: Natural
    where: str | None = None


class SaveBegin(_Record, tag="save_begin"):
    """At once. `kind` is `save` or `load`, `api` is like `"Saver.save"`, and `step` is the last
    training step.
    """

    id: int
    kind: Literal["save", "load"]
    start: int
    api: str | None = None
    path: str | None = None
    step: int | None = None
    where: str | None = None


class SaveEnd(_Record, tag="save_end"):
    """At a save's end. `path` now has a checkpoint's number. `variables` is how many the model or
    the saver has. `background` means off the training thread. `first_calls` are those with a fetch
    set not seen before, and `calls` is `[[start, duration_ns, name], …]` (capped). `caller` made
    most of them, and `caller_stack` led to it. A second one with the same `id` replaces it, once
    a buffer has reached its file.
    """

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
    """When a background save finishes."""

    id: int
    time: Natural
    bytes: Natural | None = None
    error: str | None = None


class SaveWait(_Record, tag="save_wait"):
    """After waiting for a save in the background."""

    start: int
    duration_ns: int
    where: str | None = None


class Stacks(_Record, tag="stacks"):
    """The samples of one save (its `id`), a long gap or the input. See [stacks](#stacks)."""

    during: str
    start: int
    duration_ns: int
    stacks: list[tuple[list[Frame], int]]
    save: int | None = None
    cpu_ns: Natural | None = None


class Growth(_Record, tag="growth"):
    """At every flush, for each line and graph that added `ops` or `datasets` (`what`). `total` is
    the graph's size or the pipeline's length, and `types` is like `{"Const": 4}`. The line called
    `functions`, first `function`. `steps` is in how many steps or gaps it grew, and `graph` is its
    number in the process. See [growth](#growth).
    """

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
    """For each outermost trace or compile of a function, except in `tf.data` and inside a save.
    `where` is the call, and `count` the traces of this source function so far. `fresh` means a new
    `tf.function` for code that was traced before. `changed` is `[{"argument", "was", "now",
    "how"}]`, and `how` is `value`, `shape`, `dtype`, `object` or `guard`.
    """

    function: str
    start: int
    duration_ns: int
    where: str | None = None
    defined: str | None = None
    count: int = 1
    fresh: bool = False
    changed: list[Change] = field(default_factory=list)


class GraphBreak(_Record, tag="graph_break"):
    """Once for each line at which `torch.compile` ends a graph, and `reason`."""

    reason: str
    where: str | None = None


class Layer(Struct):
    path: str
    class_name: str | None = field(name="class", default=None)
    scopes: list[str] = field(default_factory=list)


class Layers(_Record, tag="layers"):
    """The whole list of [layers](#layers) when it changes: `[{"path", "class", "scopes",
    "variables": {name: shape}}]`. After small changes to a long list, the recorder waits 0.1 s per
    row before writing it again.
    """

    layers: list[Layer]
    optimizer_scopes: list[str] = field(default_factory=list)


class LayerFacts(Struct, frozen=True):
    path: str
    class_name: str | None = field(name="class", default=None)
    parameters: Natural | None = None
    output_shape: tuple[Natural | None, ...] | None = None
    dtype: str | None = None


class Model(_Record, tag="model"):
    """For each graph that a traced step runs, or its eager code; again with the same `id` when a
    graph grows. `layers` is `[{"path", "class", "parameters", "output_shape", "dtype"}]`, and `ops`
    is `[[row, phase, [name, …]]]`. By name, `variables` has sizes, `loose` rows, and `equations` a
    session's einsums. `lines` names a function's ops by the user's line that made them.
    """

    id: Natural
    layers: list[LayerFacts] = field(default_factory=list)
    ops: list[tuple[str, str, list[str]]] = field(default_factory=list)
    variables: dict[str, Natural] = field(default_factory=dict)
    loose: dict[str, str] = field(default_factory=dict)
    equations: dict[str, str] = field(default_factory=dict)
    lines: dict[str, list[str]] = field(default_factory=dict)


class Product(Struct, array_like=True):
    times: Natural
    row: str
    op: str
    type: str
    inputs: list[list[Natural] | None]
    output: list[Natural] | None
    options: str | list[Natural] | None


class Products(_Record, tag="products"):
    """When a traced step's [products](#products) are not those of a recent one: `[[times, row, op,
    type, inputs, output, options], …]`.
    """

    id: Natural
    products: list[Product]


class TracedStep(_Record, tag="traced_step"):
    """After each traced step. `models`, `products` and `held` are ids. If only a part was traced,
    it has `micro_batches`, `traced_micro_batches` and `cut`: the phase in or before which the trace
    ended, or `step` if that is unknown. Only older logs have `flops` and `op_flops`.
    """

    start: Natural
    duration_ns: Natural
    models: list[Natural] = field(default_factory=list)
    products: Natural | None = None
    held: Natural | None = None
    flops: dict[str, Natural | None] = field(default_factory=dict)
    op_flops: dict[str, Natural | None] = field(default_factory=dict)
    batch_size: Natural | None = None
    begins_pass: bool = False
    micro_batches: Natural = 1
    traced_micro_batches: Natural = 1
    cut: str | None = None


class Shortfall(_Record, tag="shortfall"):
    """Once, if a trace of `cost_ns` was due but the `budget` (null for the default) forbade it."""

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
    """The new stages of [datasets](#datasets), in order of creation (capped): `[{"name", "type",
    "input", "inputs", "function", "defined", "where", "batch_size", "parallel", "made_by", "count",
    "element_bytes"}]`, and `op_types` for one with a function.
    """

    stages: list[Stage]


class Overhead(_Record, tag="overhead"):
    """For the recorder's own work outside any step, or a trace's start or end inside one, if it
    takes half a millisecond or more. `what` is `trace`, `setup` or `flush`.
    """

    what: str
    start: int
    duration_ns: int


class Notice(_Record, tag="notice"):
    """With each warning. If something is not recorded, `topic` is `steps`, `layers`, `saves` or
    `pipeline`.
    """

    time: int
    text: str
    topic: str | None = None


class Thread(Struct, frozen=True, array_like=True):
    role: str
    worker: int | None
    stack: list[Frame]


class Stall(_Record, tag="stall"):
    """While no step, fetch or save ends for [unusually long](hangs.md), whenever the state
    or the line changes. `since` is the last sign of progress. `state` is `working`, `still` or
    `hung`. Unless it is `working`, `threads` is `[[role, pid, [frame, …]], …]`: `role` is
    `training`, `input` or `other`, and `pid` is null but in a loader's worker.
    """

    time: Natural
    since: Natural
    state: str
    where: str | None = None
    threads: list[Thread] = field(default_factory=list)


class Group(_Record, tag="group"):
    """At the first collective of a process group with several `ranks`."""

    name: str
    ranks: list[Natural]


class CollectiveSite(_Record, tag="collective_site"):
    """For each `op`, `group` and stack of the user's lines. `blocks` is `[[keyword, where], …]`:
    the loops and branches around the call, innermost first.
    """

    id: Natural
    op: str
    group: str
    where: str | None = None
    blocks: list[tuple[str, str]] = field(default_factory=list)


class Collectives(_Record, tag="collectives"):
    """At every flush, and before a new site or size: equally long lists, of the collectives that
    held up training. Each began `after_ns` from `since`. `number` counts those of its group. One
    that is under way, or failed, has a null `duration_ns`, and is listed again if it ends.
    """

    since: Natural
    after_ns: list[Natural]
    site: list[Natural]
    number: list[Natural]
    bytes: list[Natural]
    duration_ns: list[Natural | None]

    def __post_init__(self) -> None:
        _check_lengths(self.after_ns, self.site, self.number, self.bytes, self.duration_ns)


class Moments(_Record, tag="moments"):
    """At every flush of a rank: its samples outside collectives, one by one. Each was taken
    `after_ns` from `since`, stands for `ns`, and has a `place`: an index into `places`, which is
    `[[during, where, activity, call], …]`.
    """

    since: Natural
    after_ns: list[Natural]
    ns: list[Natural]
    place: list[Natural]
    places: list[tuple[str, str | None, str, str | None]]

    def __post_init__(self) -> None:
        _check_lengths(self.after_ns, self.ns, self.place)
        if max(self.place, default=-1) >= len(self.places):
            raise ValueError("it names a place that it does not list")


class Terminated(_Record, tag="terminated"):
    """When SIGTERM, or an exit in a signal handler, ends the process."""

    time: int


class End(_Record, tag="end"):
    """At a clean exit."""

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
