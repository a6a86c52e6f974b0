"""In every kind of loop, each layer has its three phases, and its size agrees with paper."""

import pytest

from tb_steptime.model.ops import Phase
from tests.builders import report, rows
from tests.recorder.harness import line_of, ops_of
from tests.recorder.warm import recorded
from tests.stacks.installing import SCRIPTS

pytestmark = [pytest.mark.long, pytest.mark.timed]

LOOPS = [
    *("tf2 fit", "tf2 several", "tf2 xla", "tf2 mirrored", "tf2 function", "tf2 eager"),
    *("tf2 several tf_keras", "tf2 mirrored tf_keras", "tf2.4 fit", "tf2.10 eager", "tf2.15 fit"),
]


@pytest.fixture(params=LOOPS, scope="module")
def trained(request, tmp_path_factory):
    stack, *arguments = request.param.split()
    logdir = tmp_path_factory.mktemp("sizes")
    run = recorded(logdir, stack, SCRIPTS / "sizes.py", *arguments)
    return report(logdir), {**run.printed, "ops": ops_of(run)}, request.param


def total(found, layer, figure):
    inside = (row for name, row in rows(found).items() if f"{name}/".startswith(f"net/{layer}/"))
    return sum(row[figure] for row in inside)


def test_flops_and_parameters_agree_with_paper(trained):
    found, truth, _ = trained
    for figure in ("flops", "parameters"):
        assert {layer: total(found, layer, figure) for layer in truth[figure]} == truth[figure]
    strided = rows(found)["net/strided"]
    assert (strided["output_shape"][1:], strided["dtype"]) == ([5, 5, 8], "float32")
    assert strided["flops_per_s"] == pytest.approx(
        strided["flops"] / strided["forward_us"] * 1e6, rel=0.25
    )


def test_every_layer_has_all_three_phases(trained):
    found, truth, loop = trained
    layers = set(truth["flops"]) - ({"head"} if "xla" in loop else set())  # fused with the loss
    for phase in ("forward_us", "backward_us", "optimizer_us"):
        assert [layer for layer in layers if not total(found, layer, phase)] == []
    assert found["owned"] > 0.9 and "my_opt" not in rows(found)


def test_a_functions_op_has_its_line_and_a_gradient_that_of_its_forward_op(trained):
    _, truth, loop = trained
    ops = truth["ops"].filter(layer="net/windows").drop_nulls("where")
    line = line_of(SCRIPTS / "sizes.py", "tf.einsum(")
    phases = set(ops.filter(where=line)["phase"])
    assert phases >= (set() if "eager" in loop else {Phase.FORWARD, Phase.BACKWARD})


def test_figures_are_for_one_step(trained):
    found, truth, loop = trained
    assert (found["steps"]["count"], found["steps"]["batch_size"]) == (truth["steps"], 16)
    wall = sum(row["wall_us"] for row in found["layers"]) / 1e6
    assert 0.7 < wall / found["steps"]["median_s"] < 2.5
    python = sum(row["python_us"] for row in found["layers"]) / 1e6
    assert python > 0.3 * wall if "eager" in loop else python == 0
