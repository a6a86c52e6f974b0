"""FLOP/s, their share of a peak, and when compiling has paid."""

import json

import pytest

from tb_steptime.model.accelerators import published_peak
from tests.builders import command, ns, recorded, report
from tests.frameworks.test_gpu import STEP_S, on_a_gpu

FLOPS = 2 * 4 * 8 * 8


@pytest.mark.parametrize(
    ("name", "dtype", "has_tf32", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", "bfloat16", False, 989.5),
        ("NVIDIA H100 PCIe", "float16", False, 756),
        ("NVIDIA A100-SXM4-80GB", "float32", False, 19.5),
        ("NVIDIA A100-SXM4-80GB", "float32", True, 156),
        ("TPU v5 lite", "bfloat16", False, 197),
        ("Tesla T4", "bfloat16", False, None),
        ("NVIDIA A10G", "float16", False, None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "float16", False, None),
    ],
)
def test_a_peak_is_of_that_very_device_and_dtype(name, dtype, has_tf32, teraflops):
    found = published_peak(name, dtype, has_tf32)
    assert (found and found[0] / 1e12) == teraflops


def test_mfu_is_the_share_of_the_published_peak_or_of_the_given_one(tmp_path):
    on_a_gpu(tmp_path, 100, 15_000, dtype="bfloat16", model="NVIDIA A100-SXM4-80GB")
    speed = report(tmp_path)["speed"]
    assert (speed["step_flops"], speed["peak_flops_per_s"]) == (FLOPS, 312e12)
    assert speed["compute_mfu"] == pytest.approx(FLOPS / STEP_S / 312e12, rel=0.02)
    assert speed["mfu"] < speed["compute_mfu"]
    given = report(tmp_path, "--peak-flops", "3.12T")["speed"]
    assert given["mfu"] == pytest.approx(100 * speed["mfu"])
    assert command("report", tmp_path, "--peak-flops", "312")[0] == 2


def test_an_op_of_unknown_flops_is_named_and_leaves_no_share(tmp_path, monkeypatch):
    from tests.frameworks import test_gpu

    whole = test_gpu.one_step

    def with_a_template(number, start, *times):
        events = whole(number, start, *times)
        at = max(event.get("ts", 0) for event in events) + 1000
        return [*events, test_gpu.span("triton_tem_fused_mm_3", at, 10, cat="cpu_op")]

    monkeypatch.setattr(test_gpu, "one_step", with_a_template)
    on_a_gpu(tmp_path, 100, 15_000, model="NVIDIA A100-SXM4-80GB")
    speed = report(tmp_path, "--peak-flops", "1T")["speed"]
    assert speed["mfu"] is None and "`triton_tem_fused_mm` are not known" in speed["note"]


@pytest.mark.parametrize(("step_s", "steps"), [(0.06, 500), (0.1, None)])
def test_compiling_has_paid_once_the_faster_steps_make_up_for_it(tmp_path, step_s, steps):
    compiled = {"type": "compile", "function": "f", "start": ns(-20), "duration_ns": 20 * 10**9}
    recorded(tmp_path / "plain", [0.1] * 200)
    recorded(tmp_path / "compiled", [step_s] * 200, more=[compiled])
    found = command("compare", tmp_path / "plain", tmp_path / "compiled", "--format", "json")[1]
    assert json.loads(found)["pays_after_steps"] == (steps and pytest.approx(steps, abs=2))
