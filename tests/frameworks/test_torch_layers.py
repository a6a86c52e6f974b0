"""PyTorch's layers: their paths, their three phases, their sizes, and what still works on them."""

import polars as pl
import pytest

from tests.frameworks.trials import SCRIPTS, attributed, by_name, plain, trial
from tests.recorder.harness import line_of, load, ops_of
from tests.stopwatch import is_mean_of
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]
ROWS = 32 * 16


@pytest.fixture(scope="module")
def found():
    return trial("torch_layers.py", options=("--trace-every", "3"))


@pytest.fixture(scope="module")
def run(found):
    return load(found.recording, steps=(0, 23))


def test_the_model_works_as_it_would_without_the_recorder(found):
    """It pickles, scripts, traces and exports, and the user's own profile has nothing of ours."""
    ours, theirs = ({**one, "spins": None} for one in (found.printed, plain("torch_layers.py")))
    assert ours == theirs
    assert (ours["hooks"], ours["pickle_names_us"]) == (0, False)


@pytest.mark.parametrize(
    ("layer", "column", "spin"),
    [
        ("net/slow", "forward_us", "forward"),
        ("net/slow", "backward_us", "backward"),
        ("net/python", "forward_us", "python"),
    ],
)
def test_a_planted_delay_is_measured_in_its_layer_and_phase(found, run, layer, column, spin):
    traced = run.steps.filter(kind="train", traced=True)["number"]
    planted = [found.printed["spins"][spin][step] for step in traced]
    assert is_mean_of(by_name(run)[layer][column] / 1e6, planted, rel=0.1)


@pytest.mark.parametrize(
    ("layer", "types", "text"),
    [
        ("net/stem", {"aten::conv1d", "ConvolutionBackward0"}, "self.stem(x)"),
        ("net/encoder/layers/0", {"aten::add", "AddBackward0"}, "x + self.mlp(x)"),
        ("net/encoder/layers/1/mlp/2", {"aten::linear", "AddmmBackward0"}, "x + self.mlp(x)"),
    ],
)
def test_an_op_has_its_line_and_a_backward_op_that_of_its_forward_op(found, layer, types, text):
    ops = ops_of(found.recording).filter(pl.col("type").is_in(types), layer=layer)
    assert set(ops["type"]) == types
    assert set(ops["where"]) == {line_of(SCRIPTS / "torch_layers.py", text)}


def test_op_time_has_an_owner(run):
    assert attributed(run) >= 0.9
    assert by_name(run)["(loss)"]["backward_us"] > 0


def test_layers_have_their_paths_and_three_phases_also_under_checkpointing(run):
    rows = by_name(run)
    paths = [f"net/encoder/layers/{block}/mlp/0" for block in range(4)]
    for row in (rows[path] for path in (*paths, "net/stem", "net/memory", 'net/odd/a "b" \\ é#')):
        assert every(row[f"{phase}_us"] > 0 for phase in ("forward", "backward", "optimizer")), row
    sizes = {(rows[p]["flops"], rows[p]["parameters"]) for p in paths}
    assert sizes == {(2 * ROWS * 64 * 256, 65 * 256)}
    assert every(rows[path]["bytes"] >= (ROWS + 64) * 256 * 4 for path in paths)  # and a gradient


def test_work_in_place_allocates_only_its_gradient(run):
    relu = by_name(run)["net/encoder/layers/0/mlp/1"]
    assert (relu["type"], relu["bytes"]) == ("ReLU", ROWS * 256 * 4) and relu["backward_us"] > 0


def test_a_shared_module_has_one_row_for_both_calls(run):
    rows = by_name(run)
    assert "net/again" not in rows
    assert (rows["net/shared"]["parameters"], rows["net/shared"]["flops"]) == (
        65 * 64,
        2 * 2 * ROWS * 64 * 64,
    )


def test_parameters_and_flops_agree_with_pytorchs_own_counts(found, run):
    totals = run.layers.select("parameters", "flops").sum().row(0)
    assert totals == (found.printed["parameters"], found.printed["flops"])
