"""JAX's steps, layers, compiles and saves, with Flax, Optax and Orbax."""

import pytest

from tb_steptime.model.ops import Phase
from tests.frameworks.trials import SCRIPTS, attributed, by_name, plain, trial
from tests.recorder.harness import line_of, ops_of
from tests.stopwatch import is_mean_of
from tests.support import every

pytestmark = [pytest.mark.long, pytest.mark.timed]
LOOPS = {
    "never_waits": 60,
    "reads_the_loss": 60,
    "compiled_ahead": 60,
    "update_apart": 60,
    "with_a_scan": 30,
    "with_nnx": 60,
}


@pytest.fixture(scope="module")
def found():
    return trial("jax_loops.py", options=("--trace-every", "13"))


@pytest.mark.parametrize("part", LOOPS)
def test_step_times_are_true_though_dispatch_is_asynchronous(found, part):
    steps, printed = found.steps(part, "train"), found.printed[part]
    assert len(steps) == LOOPS[part]
    (seconds,) = found.laps("steps", part)
    assert steps["duration_ns"][1:].sum() / 1e9 == pytest.approx(seconds, rel=0.1)
    assert printed["weights"] == plain("jax_loops.py")[part]["weights"]


@pytest.mark.parametrize("part", ["reads_the_loss", "update_apart", "with_a_scan"])
def test_linens_layers(found, part):
    run, times = found.during(part), 2 if part == "with_a_scan" else 1
    for row in (by_name(run)[f"Net/blocks_{block}/up"] for block in (0, 1)):
        assert (row["type"], row["parameters"]) == ("Dense", 257 * 1024)
        assert row["flops"] == times * 2 * 256 * 256 * 1024
        # Its weights' gradient is a product of the same size.
        assert row["backward_us"] > row["forward_us"] / 3 > 0
    assert attributed(run) >= 0.9


@pytest.mark.parametrize("part", ["nested_scans", "fori_loop", "accumulation", "conditional"])
def test_an_update_keeps_its_layer_across_loops_and_branches(part):
    run = trial("jax_control_flow.py", options=("--trace-every", "4")).during(part)
    assert every(by_name(run)[f"Net/Dense_{n}"]["optimizer_us"] > 0 for n in range(3))
    assert attributed(run) >= 0.9


def test_a_product_and_its_gradients_have_the_layers_line(found):
    ops = ops_of(found.recording).filter(layer="Net/blocks_0/up", type="dot")
    line = line_of(SCRIPTS / "jax_loops.py", 'name="up"')
    assert set(ops["phase", "where"].rows()) == {(Phase.FORWARD, line), (Phase.BACKWARD, line)}


def test_nnxs_layers(found):
    run = found.during("with_nnx")
    row = by_name(run)["Stack/layers/1"]
    assert (row["type"], row["parameters"], row["output_shape"]) == (
        "Linear",
        1025 * 256,
        [256] * 2,
    )
    assert every(row[f"{phase}_us"] > 0 for phase in ("forward", "backward", "optimizer"))
    assert attributed(run) >= 0.9


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_planted_delay_is_measured_in_its_layer_and_phase(found, phase):
    traced = found.steps("planted", "train")["traced"]
    delays = zip(found.printed["planted"][phase], traced, strict=True)
    planted = [delay for delay, is_traced in delays if is_traced]
    row = by_name(found.during("planted"))["Net/slow"]
    assert is_mean_of(row[f"{phase}_us"] / 1e6, planted, rel=0.1)


def test_each_compile_has_its_line_and_what_changed(found):
    compiles = found.recording.log.part("compiles").all("compile", function="scaled")
    rate, shape = (line_of(SCRIPTS / "jax_loops.py", f"# another {x}") for x in ("rate", "shape"))
    assert [(one["where"], *one["changed"][0].values()) for one in compiles[1:]] == [
        (rate, "rate", "0.5", "0.25", "value"),
        (shape, "values", "float32 (3,)", "float32 (4,)", "shape"),
    ]


def test_a_compiled_function_works_as_it_would_without_the_recorder(found):
    assert found.printed["stand_in"] == plain("jax_loops.py")["stand_in"]


def test_an_orbax_save_shows_how_long_it_blocked_and_how_long_it_went_on(found):
    laps = {name: found.laps(name, "saves") for name in ("blocked", "waited", "load")}
    saves = found.run.saves
    assert saves["kind"].to_list() == ["save", "save", "load"]
    written = saves.filter(kind="save")
    assert written["duration_s"].to_list() == pytest.approx(laps["blocked"], rel=0.1, abs=0.01)
    assert written["background_s"].to_list() == pytest.approx(laps["waited"], rel=0.1, abs=0.01)
    assert saves["duration_s"][-1] == pytest.approx(laps["load"][0], rel=0.1)
    assert every(written["bytes"] > 0)
