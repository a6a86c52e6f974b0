"""Each op's row and phase, from the recorder's notes and from a session's data flow."""

import pytest
from msgspec.structs import replace

from tb_steptime.dialects.known import NOTHING, Known
from tb_steptime.frameworks.layers import LayerMap
from tb_steptime.frameworks.tensorflow.dialect.flops import with_flops
from tb_steptime.frameworks.tensorflow.dialect.ops import make_op
from tb_steptime.model.records import Model


def graph(text):
    """A line for each op: its name, its type and its inputs."""
    lines = (line.split() for line in text.strip().splitlines())
    return [make_op(name, kind, tuple(inputs)) for name, kind, *inputs in lines]


def owners(ops, known=NOTHING):
    layers = LayerMap(ops, known)
    found = {op.name: layers.attribute(op) for op in ops}
    return {name: f"{row} {phase.name.lower()}" for name, (row, phase) in found.items()}


def noted(*ops, **more):
    return replace(NOTHING, **more).about([Model(1, ops=list(ops))])


@pytest.mark.parametrize(
    "name",
    [
        "adam/mul_3",
        "StatefulPartitionedCall/adam/mul_3",
        "while/body/_1/while/cond/then/_40/while/cond/StatefulPartitionedCall/adam/mul_3",
        "adam/ArithmeticOptimizer/ReplaceMulWithSquare_mul_3",
    ],
)
def test_an_update_goes_to_its_layer_however_it_was_inlined(name):
    known = noted(("net/dense", "optimizer", ["adam/mul_3"]))
    assert owners([make_op(name, "Mul")], known)[name] == "net/dense optimizer"


def test_a_note_on_an_op_without_a_scope_is_not_taken_for_a_layers_op():
    found = owners([make_op("dense/mul", "Mul")], noted(("(metrics)", "forward", ["mul"])))
    assert found == {"dense/mul": "dense forward"}


def test_a_kernel_that_updates_several_layers_is_not_given_to_one():
    known = noted(("a", "optimizer", ["adam/sub", "adam/add"]), ("b", "optimizer", ["adam/sub_1"]))
    op = make_op("adam/sub", "Sub")
    assert owners([replace(op, fused=("adam/add", "adam/sub"))], known) == {op.name: "a optimizer"}
    mixed = replace(op, fused=("adam/sub", "adam/sub_1"))
    assert owners([mixed], known) == {op.name: "(optimizer) optimizer"}


def test_what_the_recorder_noted_beats_what_a_name_suggests():
    known = Known({"net/momentum": "net/momentum"}, ("my_opt",))
    found = owners(graph("net/momentum/MatMul MatMul\nmy_opt/Sqrt Sqrt"), known)
    assert list(found.values()) == ["net/momentum forward", "(optimizer) optimizer"]


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("while/body/_1/while/net/fc/MatMul", "forward"),
        ("while/body/_1/gradient_tape/while/net/fc/MatMul/MatMul", "backward"),
        (
            "while/body/_1/while/cond/then/_9/while/cond/StatefulPartitionedCall/net/fc/Relu",
            "forward",
        ),
    ],
)
@pytest.mark.parametrize("known", [NOTHING, Known({"while/net/fc": "net/fc"})])
def test_a_loop_around_the_model_changes_no_layer(name, owner, known):
    ops = [make_op(name, "MatMul")]
    assert owners(ops, known)[name] == f"net/fc {owner}"


KERAS_2 = graph("""
    a/kernel VariableV2
    b/kernel VariableV2
    Adam/lr VariableV2
    training/Adam/Variable VariableV2
    a/MatMul MatMul x a/kernel
    b/MatMul MatMul a/MatMul b/kernel
    training/Adam/gradients/a/MatMul_grad/MatMul MatMul x
    training/Adam/gradients/b/MatMul_grad/MatMul MatMul a/MatMul
    training/Adam/rate Mul Adam/lr
    training/Adam/add Add training/Adam/Variable training/Adam/gradients/a/MatMul_grad/MatMul
    training/Adam/Assign Assign training/Adam/Variable training/Adam/add
    training/Adam/mul Mul training/Adam/rate training/Adam/add
    training/Adam/Assign_1 Assign a/kernel training/Adam/mul
    training/Adam/mul_1 Mul training/Adam/rate training/Adam/gradients/b/MatMul_grad/MatMul
    training/Adam/Assign_2 Assign b/kernel training/Adam/mul_1
""")


def test_the_data_flow_tells_whose_update_an_op_is():
    found = {name.removeprefix("training/Adam/"): row for name, row in owners(KERAS_2).items()}
    for name in ("Variable", "add", "Assign", "mul", "Assign_1"):
        assert found[name] == "a optimizer"
    assert found["mul_1"] == found["Assign_2"] == "b optimizer"
    assert found["rate"] == found["Adam/lr"] == "(optimizer) optimizer"


def test_without_scopes_ops_go_to_their_variable_or_their_line():
    ops = graph("""
        wide VariableV2
        wide/read Identity wide
        MatMul MatMul x wide/read
        Relu Relu MatMul
        gradients/Relu_grad/ReluGrad ReluGrad Relu
        gradients/MatMul_grad/MatMul MatMul gradients/Relu_grad/ReluGrad
        mul Mul gradients/MatMul_grad/MatMul
        AssignSub AssignSub wide mul
    """)
    known = NOTHING.about([Model(1, loose={"MatMul": "train.py:3", "Relu": "train.py:4"})])
    assert list(owners(ops, known).values()) == [
        *["wide forward"] * 3,
        "train.py:4 forward",
        "train.py:4 backward",
        "wide backward",
        *["wide optimizer"] * 2,
    ]


def test_a_sessions_flops_come_from_the_shapes_in_its_trace():
    def op(name, kind, shape, *inputs):
        return make_op(name, kind, inputs, str(shape))

    ops = [
        op("x", "_Arg", [8, 10, 10, 3]),
        op("k", "Identity", [3, 3, 3, 16]),
        op("conv", "_FusedConv2D", [8, 4, 4, 16], "x", "k", "bias"),
        op("flat", "Reshape", [256, 8], "conv"),
        op("transposed", "MatMul", [8, 5], "flat", "w"),
        op("gradients/conv_grad/Conv2DBackpropInput", "Conv2DBackpropInput", [8], "s", "k", "conv"),
        op("rnn", "CudnnRNN", [8, 5], "flat"),
    ]
    counts = [one.flops for one in with_flops(ops)]
    assert counts == [0, 0, 2 * 8 * 4 * 4 * 16 * 27, 0, 2 * 8 * 5 * 256, 0, -1]
