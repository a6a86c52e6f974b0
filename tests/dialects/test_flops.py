"""One product has the same FLOPs in every framework, and in logs of every age."""

import pytest

from tb_steptime.dialects.flops import UNKNOWN, flops_of
from tb_steptime.frameworks.tensorflow.dialect.ops import make_op
from tb_steptime.model.records import Model, Product, Products, TracedStep
from tb_steptime.store.contexts import Contexts

LEFT, RIGHT, OUT = [2, 3, 5], [2, 5, 7], [2, 3, 7]
IMAGES, KERNEL, MAPS = [2, 9, 9, 3], [3, 3, 3, 8], [2, 4, 4, 8]
STRIDED = ["", "", "", "[2, 2]", "[0, 0]", "[1, 1]", "False"]


@pytest.mark.parametrize(
    "op",
    [
        ("BatchMatMulV2", [LEFT, RIGHT], OUT),
        ("_MklBatchMatMulV2", [None, [2, 7, 5]], OUT),
        ("Einsum", [LEFT, RIGHT], OUT, "bij,bjk->bik"),
        ("XlaEinsum", [LEFT, RIGHT], None, "...ij, ...jk -> ...ik"),
        ("dot_general", [LEFT, RIGHT], OUT, [2]),
        ("aten::bmm", [LEFT, RIGHT]),
        ("aten::baddbmm", [OUT, LEFT, RIGHT]),
        ("recurrent", [LEFT, [5, 7]], None, [1]),
        ("aten::rnn_tanh", [LEFT, [], [[5, 7], [7]]]),
    ],
    ids=lambda op: op[0],
)
def test_a_matrix_product(op):
    assert flops_of(*op) == 2 * 2 * 3 * 5 * 7


@pytest.mark.parametrize(
    "op",
    [
        ("_FusedConv2D", [IMAGES, KERNEL, [8]], MAPS),
        ("Conv2DBackpropInput", [None, KERNEL, MAPS], IMAGES),
        ("conv_general_dilated", [IMAGES, KERNEL], MAPS, [3, 1, 1]),
        ("aten::convolution", [[2, 3, 9, 9], [8, 3, 3, 3]], None, STRIDED),
    ],
    ids=lambda op: op[0],
)
def test_a_convolution(op):
    assert flops_of(*op) == 2 * 2 * 4 * 4 * 8 * 27


@pytest.mark.parametrize(
    "op",
    [
        ("MatMul", [None, None], OUT),
        ("Einsum", [LEFT, RIGHT], OUT),
        ("Einsum", [LEFT, RIGHT], OUT, "ij,jk->ik"),
        ("dot_general", [None, None], None, [2]),
        ("recurrent", [LEFT, [5, 7]], None, [0]),
        ("CudnnRNNV3", [LEFT, RIGHT], OUT),
    ],
)
def test_what_is_missing_is_not_guessed(op):
    assert flops_of(*op) == UNKNOWN


def test_a_step_has_its_products_flops_or_those_in_its_log():
    known, unknown = ("Einsum", [LEFT, RIGHT], None, "bij,bjk"), ("MatMul", [], None, None)
    rows = [(3, "a", "", *known), (1, "b", "", *unknown), (1, "b", "", *known)]
    products = Products(1, [Product(*row) for row in (*rows, (1, "", "mix", *known))])
    contexts = Contexts(
        {"log": [products, TracedStep(0, 9, products=1), TracedStep(10, 9, flops={"a": 5})]}
    )
    new, old = (contexts.find("log", start, start + 9)[1] for start in (0, 10))
    assert (new.flops, new.op_flops) == ({"a": 3 * 420, "b": None}, {"mix": 420})
    assert old.flops == {"a": 5}


def test_a_sessions_einsum_is_counted_unless_its_operands_vary():
    def op(name, kind, shape, *inputs):
        return make_op(name, kind, inputs, str(shape))

    log = [Model(1, equations={"mix": "bij,bjk->bik"}), TracedStep(0, 9, models=[1])]
    contexts, mix = Contexts({"log": log}), op("mix", "Einsum", OUT, "x", "w")
    ops = [op("x", "_Arg", LEFT), op("w", "_Arg", RIGHT), mix]
    number, _ = contexts.find("log", 0, 9)
    assert contexts.describe(number, ops)[1].flops == {mix: 420}
    assert contexts.describe(number, [*ops, op("x", "_Arg", OUT)])[1].flops == {mix: UNKNOWN}


@pytest.mark.parametrize(("mask", "times"), [("[True, True, True]", 2), ("[False, True, True]", 1)])
def test_each_gradient_of_a_convolution_takes_as_much_as_its_forward_pass(mask, times):
    shapes = [[2, 16, 30, 30], [2, 3, 32, 32], [16, 3, 3, 3]]
    options = ["", "", "", "[16]", "[1, 1]", "[0, 0]", "[1, 1]", "False", "[0, 0]", "1", mask]
    found = flops_of("aten::convolution_backward", shapes, options=options)
    assert found == times * 2 * (2 * 30 * 30) * (16 * 3 * 3 * 3)


def test_a_gpus_attention_has_five_products_in_its_backward_pass():
    heads, one = [[2, 4, 64, 16]] * 4, 2 * (2 * 4 * 64) * 64 * 16
    assert flops_of("aten::_scaled_dot_product_flash_attention", heads) == 2 * one
    assert flops_of("aten::_scaled_dot_product_efficient_attention_backward", heads) == 5 * one
