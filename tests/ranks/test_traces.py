"""Collectives and kernels in plain traces."""

import json

import pytest

import tb_steptime
from tb_steptime.dialects.kernels import by_own_name
from tb_steptime.model.trace import Op
from tests.builders import US0, command, read_merged, report, span, write_trace
from tests.support import shared

RCCL = "void rcclGenericKernel<1, false>(ncclDevComm*, channelMasks, ncclWork*)"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


def write_ranks(directory, kernel=NCCL, skew=0):
    """Rank 1 computes 300 µs longer. The last 100 µs of rank 0's compute hide its collective."""
    for rank in range(2):
        events = []
        for step in range(4):
            at, own = US0 + step * 1000 + skew * rank, 400 + 300 * rank
            begins = own - 100 * (not rank)
            events += [
                span(f"ProfilerStep#{step + 5}", at, 1000, cat="user_annotation"),
                span("autograd::engine::evaluate_function: MmBackward0", at, 9, cat="cpu_op"),
                span("sm90_xmma_gemm_bf16", at, own, 0, 7, cat="kernel"),
                span(kernel, at + begins, 800 - begins, 0, 9, cat="kernel"),
            ]
        path = directory / f"node{rank}.pt.trace.json"
        write_trace(path, events, schemaVersion=1, distributedInfo={"rank": rank})
    return directory


@pytest.mark.parametrize("skew", [0, 7_000_000])
@pytest.mark.parametrize("kernel", [NCCL, RCCL])
def test_compute_exposed_communication_and_overlap(tmp_path, kernel, skew):
    (run,) = tb_steptime.load(write_ranks(tmp_path, kernel, skew))
    columns = ["compute_s", "communication_s", "idle_s"]
    assert (run.ranks[columns] * 1e6).to_numpy().round().tolist() == [
        [1600, 1600, 600],
        [2800, 400, 600],
    ]
    assert run.ranks["overlap"].to_list() == pytest.approx([0.2, 0])
    assert run.budget["waiting"] + run.budget["communication"] == pytest.approx(0.0016)
    assert [one.rank for one in run.findings if one.id == "straggler"] == [1]


@pytest.mark.parametrize("skew", [0, -50_000])
def test_merging_sets_the_clocks_and_links_each_collective(tmp_path, skew):
    logs, out = write_ranks(tmp_path / "logs", skew=skew), tmp_path / "merged.json"
    for path in (logs, out):  # merging again changes nothing
        status, _, said = command("merge", path, "-o", out, "--force")
        events = read_merged(out)["traceEvents"]
        ends = {one["ts"] + one["dur"] for one in events if one["name"] == NCCL}
        assert (status, len(ends)) == (0, 4), said
        arrows = [one for one in events if one.get("cat") == "collective"]
        assert [one["ph"] for one in arrows] == ["s", "f"] * 4
        assert len({one["pid"] for one in arrows}) == 2


def test_horovods_timeline_tells_waiting_and_the_late_rank(tmp_path):
    events = []
    for at in range(0, 5000, 1000):
        events += [
            {"ph": "B", "name": "NEGOTIATE_ALLREDUCE", "ts": at},
            *(
                {"ph": "X", "name": n, "ts": at + t, "dur": 0}
                for n, t in (("0", 1), ("2", 9), ("1", 600))
            ),
            {"ph": "E", "ts": at + 600},
            {"ph": "B", "name": "ALLREDUCE", "ts": at + 600},
            {"ph": "E", "ts": at + 700},
        ]
    (path := tmp_path / "timeline.json").write_text(json.dumps([e | {"pid": 1} for e in events]))
    (run,) = tb_steptime.load(path)
    assert (run.budget["waiting"], run.budget["communication"]) == pytest.approx((0.003, 0.0005))
    assert [one.rank for one in run.findings if one.id == "straggler"] == [1]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("nvjet_tst_128x256_64x4_1x2_h_bz_coopA_TNT", "matrix product"),
        ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64>(Params)", "matrix product"),
        ("fmha_cutlassF_f16_aligned_64x64_rf_sm80(AttentionKernel::Params)", "attention"),
        ("sm80_xmma_fprop_implicit_gemm_f16f16", "convolution"),
        ("void cudnn::ops::convertTensor_kernel<float>(float)", "cudnn::ops::convertTensor_kernel"),
        ("triton_poi_fused_convolution_relu_3", "elementwise"),
        ("void at::native::elementwise_kernel<128, direct_copy_kernel_cuda>()", "copy"),
        (RCCL, "communication"),
    ],
)
def test_a_kernel_is_known_by_its_own_name(name, kind):
    assert by_own_name(Op(name, "unknown")).type == kind


def test_dlrm_agrees_with_holistic_trace_analysis():
    found = report(shared("corpus/gpu-jobs/dlrm"))
    wanted = {
        "idle_s": [6419, 6428, 7046, 8145, 8887, 9121, 7051, 8308],
        "compute_s": [1034, 1246, 1068, 1240, 1126, 1041, 1051, 1059],
        "communication_s": [5556, 11075, 3236, 9468, 6576, 6230, 3308, 1600],
        "overlap": [45000, 24700, 78800, 33100, 5600, 6400, 75600, 95100],
    }
    for name, values in wanted.items():
        ours = [one[name] + one["copies_s"] * (name == "communication_s") for one in found["ranks"]]
        assert [value * 1e6 for value in ours] == pytest.approx(values, rel=0.02)
    assert [one["rank"] for one in found["findings"] if one["id"] == "straggler"] == [7]


@pytest.mark.parametrize(("name", "products"), [("qwen-h100", 0.25), ("vllm-compiled", 0.88)])
def test_real_inference_has_no_nameless_row_and_is_not_training(name, products):
    found = report(shared(f"corpus/gpu-jobs/{name}.json.gz"))
    times = {one["name"]: one["op_us"] for one in found["op_types"]}
    assert found["steps"]["kind"] in ("predict", "other") and not {"unknown", "0/0"} & times.keys()
    ours = sum(times.get(one, 0) for one in ("matrix product", "aten::linear"))
    assert ours / sum(times.values()) > products
    assert "no matrix product" not in str(found["findings"])
