"""Real gloo ranks: the late one, and the origin of a hang or a crash."""

import pytest

import tb_steptime
from tests.builders import read_merged, report, rows
from tests.merger.test_in_perfetto import check
from tests.ranks.running import line, run

pytestmark = pytest.mark.long
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


@pytest.mark.timed
@pytest.mark.parametrize(
    ("fault", "ranks", "rank", "mark", "words"),
    [
        ("uneven", 3, 1, "uneven", "Ranks 0 and 2 wait in the `all_reduce` of gradients"),
        ("uneven", 2, 1, "uneven", "rank 1 left the loop"),
        ("uneven_exit", 3, 1, "uneven", "rank 1 left the loop"),
        ("only_one", 3, 0, "only_one", "rank 0 alone called `broadcast`"),
        ("validates", 2, 0, "validates", "rank 0 alone called the `broadcast` of buffers"),
        ("skips", 3, 2, "skips", "rank 2 skipped that call"),
        ("sizes", 3, 1, "sizes", "Rank 1 passed 384 bytes"),
        ("sizes", 2, 1, "sizes", "Rank 1 passed 384 bytes"),
        ("stuck_read", 3, 2, "stuck_read", "Rank 2 was hung"),
        ("raises", 3, 1, "raises", "Rank 1 crashed"),
        ("killed", 3, 2, "killed", "Rank 2 "),
        ("killed_at_once", 3, 1, None, "Rank 1 ended abruptly"),
    ],
)
def test_a_hang_or_a_crash_names_its_origin(tmp_path, fault, ranks, rank, mark, words):
    run(tmp_path, fault, ranks, options=["--budget", "0"])
    (job,) = tb_steptime.load(tmp_path)
    first = job.findings[0]
    assert job.verdict.state in ("hung", "crashed") and words in first.summary
    assert (first.rank, first.where) == (rank, mark and line(mark))
    assert sum(one.id in ("crash", "stuck") for one in job.findings) == 1


def took(said):
    return float(said.split()[1])


@pytest.mark.timed
@pytest.mark.parametrize(
    ("fault", "rank", "more"),
    [
        ("slow_batch", 1, ()),
        ("slow_batch", 1, ("fsdp",)),
        ("collects", None, ()),
        ("in_forward", 1, ()),
        ("logs", 0, ()),
        ("saves", 0, ()),
    ],
)
def test_the_late_rank_is_named_with_its_line_and_cost(tmp_path, fault, rank, more):
    untraced = {"options": ["--budget", "0"]}
    slow = took(run(tmp_path / "slow", fault, 2, *more, **untraced))
    cured = took(run(tmp_path / "cured", fault, 2, *more, "--fixed", **untraced))
    first = tb_steptime.load(tmp_path / "slow")[0].findings[0]
    assert (first.id, first.severity) == ("straggler", "fault")
    assert (first.rank, first.where) == (rank, line(fault))
    assert first.cost_s == pytest.approx(slow - cured, rel=0.15)
    assert line(fault) not in [
        one.where for one in tb_steptime.load(tmp_path / "cured")[0].findings
    ]


@pytest.mark.timed
@pytest.mark.parametrize("cure", [(), ("--fixed",)])
def test_an_all_reduce_in_each_micro_batch_is_found(tmp_path, monkeypatch, cure):
    monkeypatch.setenv("STEPS", "100")
    run(tmp_path, "accumulates", 2, *cure)
    found = [
        one.where for one in tb_steptime.load(tmp_path)[0].findings if one.id == "gradient-syncs"
    ]
    assert found == ([] if cure else [line("accumulates")])


def test_fsdp_under_torchrun_trains_the_same_and_no_layer_pays_for_its_collectives(tmp_path):
    launcher = [*TORCHRUN, "--nproc-per-node=2"]
    losses = {run(logs, "none", "fsdp", launcher=launcher).split()[-1] for logs in (tmp_path, None)}
    assert len(losses) == 1
    (job,) = tb_steptime.load(tmp_path)
    assert job.budget["communication"] > 0 and job.ranks["rank"].to_list() == [0, 1]
    counted = job.spans.filter(role="op")
    assert set(counted.filter(counted["type"].str.contains("FSDP|gloo"))["layer"]) == {
        "(communication)"
    }
    assert counted["type"].str.starts_with("FSDP::post_backward_reduce").any()
    assert not counted["type"].str.contains("RegisterPostBackward").any()
    assert rows(report(tmp_path))["(communication)"]["op_us"] > 0


def test_a_recorded_job_merges_with_its_collectives_linked(tmp_path):
    run(tmp_path / "logs", "none", 2)
    check(tmp_path / "logs", tmp_path, paired=False)
    events = read_merged(tmp_path / "out.json")["traceEvents"]
    assert len({one["pid"] for one in events if one.get("cat") == "collective"}) == 2


@pytest.mark.timed
def test_the_wait_for_an_asynchronous_call_is_timed(tmp_path):
    run(tmp_path, "asynchronous", 2)
    waits = tb_steptime.load(tmp_path)[0].ledger.filter(rank=0, part="waiting")
    assert waits.filter(where=line("asynchronous"))["seconds"].sum() > 0.1


def test_a_collective_can_still_be_compiled(tmp_path):
    assert run(tmp_path, "compiled", 2).startswith("took")
    assert tb_steptime.load(tmp_path)[0].notices == []
