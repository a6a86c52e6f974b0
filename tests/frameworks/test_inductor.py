"""The layers inside `torch.compile`, against Inductor's own provenance."""

import functools
import json
import re
import subprocess
import sys
import tempfile

import polars as pl
import pytest

from tests.frameworks.trials import SCRIPTS, attributed, by_name, new_logdir
from tests.recorder.harness import line_of, load, recorded, unwrapped

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("inductor")]
SCRIPT = SCRIPTS / "torch_inductor.py"
CALLS = "^cpp_|mm$|convolution|attention"

_cache = tempfile.TemporaryDirectory(prefix="inductor-")
ENVIRONMENT = {"TORCHINDUCTOR_CACHE_DIR": _cache.name}


@functools.cache
def recording(how, again=False):
    options = "--trace-every", "5"
    return recorded(new_logdir(), "torch", SCRIPT, how, options=options, env=ENVIRONMENT)


def without_us(*arguments):
    return unwrapped(new_logdir(), "torch", SCRIPT, *arguments, env=ENVIRONMENT).printed


def layers_in(row):
    parent, _, names = row.removesuffix(")").partition("/(shared: ")
    own = (name for name in names.split(", ") if name not in ("", "own ops", "loss"))
    return {f"{parent}/{name.replace('.', '/')}" for name in own} or {parent}


def calls(run, phase):
    spans = run.spans.filter(role="op", step=10, phase=phase).sort("start_ns")
    return spans.filter(pl.col("name").str.contains(CALLS))


def test_a_cold_and_a_warm_cache_give_the_same_layers_and_the_recorder_changes_nothing():
    cold, theirs, warm = recording("model"), without_us("model"), recording("model", again=True)
    assert (cold.printed["hits"], theirs["hits"], warm.printed["hits"]) == (0, 2, 2)
    for key in ("weights", "graphs", "keys"):
        assert cold.printed[key] == theirs[key] == warm.printed[key]
    for phase in ("forward", "backward"):
        first, second = (calls(load(one), phase)["layer"].to_list() for one in (cold, warm))
        assert first == second and len(set(first)) > 10


@pytest.mark.parametrize("how", ["model", "autocast", "checkpointed"])
def test_each_call_has_the_layers_that_inductor_gives(how):
    run, told = load(recording(how)), without_us(how, "provenance")["provenance"]
    agreed = total = 0
    for phase, theirs in told.items():
        ours = calls(run, phase).select("name", "layer", "duration_ns").rows()
        for (name, row, ns), (_, modules) in zip(ours, theirs, strict=True):
            modules = {module or "net" for module in modules}
            agrees = layers_in(row) <= modules or (row == "(loss)" and "net" in modules)
            assert agrees or name.startswith("cpp_"), (name, row, modules)
            agreed, total = agreed + agrees * ns, total + ns
    assert agreed / total >= 0.95
    assert attributed(run) >= 0.9
    assert not [row for row in run.layers["name"] if re.search(r"/.*/\(shared: .*\bloss", row)]


@pytest.mark.parametrize("how", ["model", "checkpointed"])
def test_the_heavy_layer_comes_first(how):
    assert re.match("net/blocks/1/mlp/[02]$", load(recording(how)).layers["name"][0])


def test_a_fused_kernel_is_shared_in_the_common_parent():
    rows = by_name(load(recording("model")))
    shared = rows["net/blocks/1/mlp/(shared: 0, 1)"]
    assert shared["forward_us"] > 0 and shared["backward_us"] > 0
    heavy = rows["net/blocks/1/mlp/0"]
    assert (heavy["type"], heavy["parameters"]) == ("Linear", 65 * 2048)
    assert heavy["peak_bytes"] >= 16 * 64 * 2048 * 4 and heavy["optimizer_us"] > 0


def test_blocks_that_share_one_compiled_graph_keep_their_own_rows():
    assert recording("blocks").printed["graphs"] <= 2
    rows = by_name(load(recording("blocks")))
    for block in (0, 1):
        row = rows[f"net/blocks/{block}/mlp/2"]
        assert row["flops"] == 2 * 16 * 64 * 128 * 64 and row["backward_us"] > 0


def command(*arguments):
    output = subprocess.check_output(
        [sys.executable, "-m", "tb_steptime", *arguments, "--format", "json"]
    )
    return json.loads(output)


def test_a_graph_break_has_its_line_and_its_reason():
    (run,) = command("report", recording("broken").logdir)["runs"]
    (found,) = run["graph_breaks"]
    assert found["where"] == line_of(SCRIPT, "# the break") and "item" in found["reason"]
    assert run["attributed"] >= 0.9


@pytest.mark.parametrize("how", ["plain", "model", "autocast"])
def test_flops_are_those_of_pytorchs_counter(how):
    speed = load(recording(how)).speed
    assert speed.step_flops == pytest.approx(recording("plain").printed["flops"], rel=0.02)
    assert 0 < speed.flops_per_s < speed.compute_flops_per_s and speed.mfu is None


def test_compare_matches_plain_and_compiled_layers():
    found = command("compare", recording("plain").logdir, recording("model").logdir)
    layers = {one["name"]: one for one in found["layer_totals"]}
    assert not [name for name, one in layers.items() if one["verdict"] in ("added", "removed")]
    assert layers["net/blocks/1/mlp"]["low"] is not None
    assert layers["net/blocks/1/mlp/1"]["verdict"] == "fused"
    assert "more on compiling" in found["summary"]
