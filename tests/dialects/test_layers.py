import pytest

from tb_steptime.dialects.known import NOTHING, Known
from tb_steptime.frameworks.layers import LayerMap
from tb_steptime.frameworks.tensorflow.dialect.ops import make_op
from tb_steptime.model.records import Frameworks, Layer, Layers


def attribute(name, kind="MatMul", others=(), known=NOTHING):
    op = make_op(name, kind)
    row, phase = LayerMap([op, *others], known).attribute(op)
    return row, phase.name.lower()


@pytest.mark.parametrize(
    ("name", "row", "phase"),
    [
        ("block1/conv2d/Relu", "block1/conv2d", "forward"),
        ("dense_1/MatMul", "dense_1", "forward"),
        ("gradients/block1/conv2d/Conv2D_grad/ShapeN", "block1/conv2d", "backward"),
        ("OPTIMIZE/gradients_1/CONV/add_grad/Sum", "CONV", "backward"),
        ("training/Adam/gradients/gradients/inner/fc/MatMul_grad/MatMul", "inner/fc", "backward"),
        ("gradient_tape/net/fc/Tensordot/MatMul/MatMul_1", "net/fc", "backward"),
        ("Adam/update_block1/conv2d/kernel/ApplyAdam", "block1/conv2d", "optimizer"),
        ("training/Adam/mul_53", "(optimizer)", "optimizer"),
        ("rm_sprop/Sqrt_3", "(optimizer)", "optimizer"),
        ("dropout_1/cond/dropout/mul", "dropout_1", "forward"),
        ("net/dropout/dropout/Mul", "net/dropout", "forward"),
        ("norm/moments/mean", "norm", "forward"),
        ("net/lstm/while/body/_1/net/lstm/while/lstm_cell/MatMul", "net/lstm", "forward"),
        ("while/body/_1/while/net/fc/MatMul", "net/fc", "forward"),
        ("gradients/while_grad/body/_2/gradients/gradients/while/Mul", "(no layer)", "backward"),
        ("replica_4/bert/layer_5/MatMul", "bert/layer_5", "forward"),
        ("loss/out_loss/Sum", "(loss)", "forward"),
        ("ConstantFolding/gradients/conv/Conv2D_grad/ShapeN", "(runtime)", "backward"),
        ("MatMul", "(no layer)", "forward"),
    ],
)
def test_a_name_gives_layer_and_phase(name, row, phase):
    assert attribute(name) == (row, phase)


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("IteratorGetNext", "(input)"),
        ("QueueDequeueManyV2", "(input)"),
        ("RecvTensor", "(communication)"),
        ("MEMCPYHtoD", "(copies)"),
        ("ScalarSummary", "(summaries)"),
    ],
)
def test_some_types_are_no_layers_work_whatever_their_scope(kind, row):
    assert attribute("dense/x", kind) == (row, "none")


def test_a_scope_with_variables_is_a_layer_though_it_is_named_like_an_op():
    weights = [make_op("net/Conv2D/weights", "VariableV2")]
    assert attribute("net/Conv2D/Conv2D", others=weights)[0] == "net/Conv2D"


def test_a_second_call_counts_for_the_layer_whose_variables_it_reads():
    ops = [
        make_op("dense/kernel", "VarHandleOp"),
        make_op("dense_1/kernel", "VarHandleOp"),
        make_op("dense/MatMul/ReadVariableOp", "ReadVariableOp", ("dense/kernel",)),
        make_op("dense_1/MatMul/ReadVariableOp", "ReadVariableOp", ("dense/kernel",)),
        make_op("dense_1_1/MatMul/ReadVariableOp", "ReadVariableOp", ("dense_1/kernel",)),
    ]
    layers = LayerMap(ops)
    assert [layers.attribute(op)[0] for op in ops] == [
        "dense",
        "dense_1",
        "dense",
        "dense",
        "dense_1",
    ]


def test_known_scopes_beat_inference():
    known = Known({"net_1/shared_1": "net/shared", "net_1/rnn/while/cell": "net/rnn/cell"})
    assert attribute("gradient_tape/net_1/shared_1/MatMul/MatMul", known=known)[0] == "net/shared"
    looped = "net_1/rnn/while/body/_1/net_1/rnn/while/cell/MatMul"
    assert attribute(looped, known=known)[0] == "net/rnn/cell"
    loop = "net_1/rnn/while"
    body = f"gradient_tape/{loop}/{loop}_grad/body/_7/gradient_tape/{loop}/gradients/{loop}"
    assert attribute(f"{body}/cell/MatMul_grad/MatMul", known=known) == ("net/rnn/cell", "backward")


@pytest.mark.parametrize(("paths", "row"), [(["a"], "a"), (["a", "b"], "(recurrent layers)")])
def test_the_loops_of_keras_2_have_no_scope(paths, row):
    layers = Layers([Layer(path, "LSTM", [path]) for path in paths])
    known = Known.of([layers, Frameworks({"tf_keras": "2.22.0"})])
    assert attribute("while_15/body/_1/while/MatMul", known=known)[0] == row


def test_a_tape_names_gradients_after_their_forward_op():
    assert attribute("gradient_tape/fc/dot/MatMul", others=[make_op("fc/dot", "MatMul")])[0] == "fc"
