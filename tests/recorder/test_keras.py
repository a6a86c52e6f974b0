"""Every Keras, under the `record` command."""

import pytest

from tests.recorder.harness import line_of
from tests.recorder.warm import recorded
from tests.support import every

pytestmark = pytest.mark.long

EAGER = ["tf2-keras", "tf2-tf_keras"]
GRAPH = ["tf1-keras", "tf1-tensorflow.keras"]


def on(flavours):
    return pytest.mark.parametrize("log", flavours, indirect=True)


@pytest.fixture(scope="module")
def log(request, tmp_path_factory):
    stack, keras = request.param.split("-")
    logdir = tmp_path_factory.mktemp("keras")
    options = ["--trace-every", "6"]
    return recorded(logdir, stack, "keras_tour.py", keras, logdir, options=options).log


@on(EAGER + GRAPH)
def test_batches_are_steps(log):
    fit = log.part("fit")
    assert [step.number for step in fit.steps("train")] == list(range(16))
    assert [step.number for step in fit.steps("train") if step.traced] == [6, 12]
    assert len(fit.steps("eval")) == 4
    assert [epoch["number"] for epoch in fit.all("epoch")] == [0, 1]
    assert len(log.part("predict").steps("predict")) == 3


@on(EAGER + GRAPH)
def test_a_slow_callback_is_a_gap(log):
    steps = log.part("fit").steps("train")
    ends = [step.start + step.duration_ns for step in steps]
    assert every(step.start - end >= 50e6 for end, step in zip(ends, steps[1:], strict=False))
    assert log.seconds_in("on_batch_end", "gap") > 0


@on(EAGER + GRAPH)
def test_a_slow_sequence_is_named(log):
    assert log.seconds_in("__getitem__", "input") > 0


@on(EAGER + GRAPH)
def test_checkpoints_lie_between_steps(log):
    saves = log.part("fit").saves()
    assert [(save["api"], save["step"]) for save in saves] == [
        ("ModelCheckpoint", 7),
        ("ModelCheckpoint", 15),
    ]
    for save in saves:
        assert save["where"] == line_of("keras_tour.py", "validation_data")
        assert not any(0 <= save["start"] - step.start < step.duration_ns for step in log.steps())


@on(EAGER + GRAPH)
def test_each_way_to_save_is_recorded_once(log):
    saves = log.part("saves").saves()
    assert [(save["kind"], save["api"], save["path"]) for save in saves] == [
        ("save", "model.save_weights", "a.weights.h5"),
        ("load", "model.load_weights", "a.weights.h5"),
        ("save", "save_model", "a.h5"),
        ("load", "load_model", "a.h5"),
    ]
    for save in saves:
        assert save["bytes"] == (log.folder.parent / save["path"]).stat().st_size
        assert save["variables"] == 11


@on(EAGER + GRAPH)
def test_steps_go_on_after_a_fit_has_failed(log):
    assert len(log.part("after a failure").steps("train")) == 2


@on(EAGER + GRAPH)
def test_scopes_belong_to_the_real_layers(log):
    layers = {path.removeprefix("net/"): layer for path, layer in log.layers().items()}
    assert [3, 1] in layers["head"]["variables"].values()
    assert any(scope.endswith("inner/deep") for scope in layers["inner/deep"]["scopes"])
    assert not set(layers["shared"]["scopes"]) & set(layers["shared_1"]["scopes"])
    traced = b"".join([*log.profiles(), *(event.graph_def for event in log.events)])
    for name in ("shared", "shared_1", "inner/deep", "head"):
        assert any(f"{scope}/MatMul".encode() in traced for scope in layers[name]["scopes"]), name


@on(EAGER)
def test_the_optimizers_scope_is_known(log):
    assert "adam" in map(str.lower, log.all("layers")[-1]["optimizer_scopes"])


@on(EAGER)
def test_a_step_of_several_batches_counts_them(log):
    first, second = log.part("several at once").steps("train")
    assert (first.count, second.count, second.number - first.number) == (4, 4, 4)


@on(EAGER)
def test_eager_layers_are_spans_in_the_profile(log):
    eagerly = log.part("eagerly")
    assert len(eagerly.steps("train")) == 8
    assert b"steptime.layer" in eagerly.profiles()[0] and b"/only" in eagerly.profiles()[0]


@on(EAGER)
def test_an_export_is_one_save_without_compiles(log):
    export = log.part("export")
    save, load = export.saves()
    assert (save["api"], load["api"]) == ("model.export", "saved_model.load")
    assert save["bytes"] == load["bytes"] > 0
    assert every(each["start"] > load["start"] for each in export.all("compile"))
    assert len(export.steps("predict")) == 1


@on(EAGER)
def test_a_healthy_fit_retraces_nothing(log):
    assert not any(each["fresh"] or each["changed"] for each in log.part("fit").all("compile"))
    assert not log.all("growth")
