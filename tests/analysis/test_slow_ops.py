"""Ops' lines, one-off pauses and slow ops, on made-up traces in Kineto's format."""

import json

import pytest

from tb_steptime.analysis.slow_ops import slow_ops
from tb_steptime.formats.io.reading import Limits
from tb_steptime.runs import read_runs
from tests.builders import T0, ns, process, recorded, report, rows, span, timed

STEP_S, TRACED = 0.1, (10, 30, 50)
PRODUCT = [[512], [256, 512], [512, 512]]
NODE = "autograd::engine::evaluate_function: "


def linear(line, layer, us=1000):
    return line, layer, "aten::addmm", PRODUCT, us, None


def addition(us=100):
    return 2, "net/add", "aten::add", [[256, 512]] * 2, us, None


def events(number, start, ops):
    """Each op is its line, layer, name, shapes, time, and the name and time of its node."""
    at, nodes = start / 1000 - T0 * 10**6, []
    yield process("python", 1)
    yield span(f"steptime.step#train#{number}#{start}", at, STEP_S * 1e6, cat="cpu_op")
    for sequence, (line, layer, name, shapes, us, node) in enumerate(ops):
        args = {"Input Dims": shapes, "Sequence number": sequence}
        yield span(f"steptime.line#my%20net.py:{line}", at + 1, 1, cat="cpu_op")
        yield span(f"steptime.layer#forward#{layer}", at + 3, us + 2, cat="cpu_op")
        yield span(name, at + 4, us, cat="cpu_op", args=args)
        at, nodes = at + us + 6, [(sequence, *node), *nodes] if node else nodes
    yield span("steptime.line#my%20net.py:99", at + 1, 1, cat="cpu_op")
    for sequence, name, us in nodes:
        yield span(NODE + name, at + 3, us, cat="cpu_op", args={"Sequence number": sequence})
        at += us + 4


def traced(directory, *steps):
    more = [{"type": "frameworks", "versions": {"torch": "2.13.0"}, "backend": "torch"}]
    for number, ops in zip(TRACED, steps, strict=False):
        start, path = 1 + number * STEP_S, f"plugins/profile/{number}"
        more += [timed("capture", start, STEP_S, path=path), timed("traced_step", start, STEP_S)]
        trace = list(events(number, ns(start), ops))
        trace = {"schemaVersion": 1, "baseTimeNanoseconds": ns(0), "traceEvents": trace}
        (directory / "steptime" / path).mkdir(parents=True)
        (directory / "steptime" / path / "host.pt.trace.json").write_text(json.dumps(trace))
    flags = [int(number in TRACED[: len(steps)]) for number in range(60)]
    recorded(directory, [STEP_S] * 60, [0] * 60, more, traced=flags)
    return read_runs([str(directory)], None, Limits())[0][0]


USUAL = [linear(1, "net/a"), addition(), linear(3, "net/b")]
SLICE = 4, "net", "aten::select", [[256, 100, 64], [], []], 2, ("SelectBackward0", 600)
SLOW = {
    "a product on denormal numbers": ([linear(4, "net/c", 40_000)], "aten::addmm", "forward"),
    "a sort": ([(4, "net", "aten::sort", [[256, 512]], 15_000, None)], "aten::sort", "forward"),
    "a decomposition in the loss": (
        [(4, "(loss)", "aten::linalg_svdvals", [[512, 512]], 9000, None)],
        "aten::linalg_svdvals",
        "forward",
    ),
    "slices in a loop": ([SLICE] * 100, "SelectBackward0", "backward"),
}
ORDINARY = {
    "dropout": [(4, "net", "aten::dropout", [[4096, 512]], 25_000, None)],
    "a large product": [(4, "net", "aten::addmm", [[512], [9000, 512], [512, 512]], 40_000, None)],
    "broadcasting": [(4, "net", "aten::sub", [[4096, 1, 4], [4096, 4]], 40_000, None)],
    "an op of unknown size": [(4, "net", "aten::repeat", [[8, 8]], 40_000, None)],
}


@pytest.mark.parametrize("case", SLOW)
def test_a_slow_op_has_its_own_line_or_that_of_its_forward_op(tmp_path, case):
    ops, kind, phase = SLOW[case]
    (found,) = slow_ops(traced(tmp_path, *[USUAL + ops] * 3))
    assert (found.type, found.phase, found.where) == (kind, phase, "my net.py:4")
    assert found.wall_us == sum(op[5][1] if op[5] else op[4] for op in ops)
    assert found.needed_us < found.wall_us / 10


@pytest.mark.parametrize("case", ORDINARY)
def test_an_op_with_much_to_do_is_not_slow(tmp_path, case):
    assert slow_ops(traced(tmp_path, *[USUAL + ORDINARY[case]] * 3)) == []


@pytest.mark.parametrize("others", [1, 2])
def test_a_pause_in_one_step_is_no_layers_time(tmp_path, others):
    paused = [*USUAL[:2], linear(3, "net/b", 61_000)]
    assert slow_ops(traced(tmp_path, paused, *[USUAL] * others)) == []
    found = report(tmp_path)
    assert [rows(found)[name]["forward_us"] for name in ("net/a", "net/b")] == pytest.approx(
        [1000] * 2
    )
    assert "60.0 ms of one-off pauses left out" in found["layer_steps"]["note"]
    assert sum(row["wall_us"] for row in found["layers"]) == pytest.approx(
        found["layer_steps"]["step_us"]
    )
    assert rows(report(tmp_path, "--steps", "10:10"))["net/b"]["forward_us"] == 61_000


def test_work_that_only_some_steps_do_is_no_pause(tmp_path):
    traced(tmp_path, [*USUAL, linear(4, "net/c", 30_000)], USUAL, USUAL)
    assert rows(report(tmp_path))["net/c"]["forward_us"] == 10_000


@pytest.mark.parametrize(
    ("ops", "name", "seconds"),
    [
        ([(4, "net", "aten::sort", [[256, 512]], 60_000, None)], "slow-op", 0.06),
        ([(4, "net", "aten::add", [[1], [1]], 20, None)] * 2500, "tiny-ops", 0.055),
    ],
)
def test_such_ops_are_a_fault_that_costs_their_time(tmp_path, ops, name, seconds):
    traced(tmp_path, *[USUAL + ops] * 3)
    first = report(tmp_path)["findings"][0]
    assert (first["id"], first["severity"]) == (name, "fault")
    assert first["cost_s"] == pytest.approx(59 * seconds, rel=0.05)
    assert name != "slow-op" or first["where"] == "my net.py:4"
