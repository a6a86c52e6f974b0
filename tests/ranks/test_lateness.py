"""Who waited for whom, in logs whose every wait is known."""

import pytest

import tb_steptime
from benchmarks.ranks import copy_ranks
from tests.builders import command, report
from tests.ranks.simulated import COMPUTE, LINE, TRANSFER, write
from tests.support import ROOT


def late(*ranks):
    return lambda rank, step: 0.05 * (rank in ranks)


@pytest.mark.parametrize("skew", [lambda rank: 0, lambda rank: rank % 3])
@pytest.mark.parametrize(
    ("ranks", "delay", "rank", "words"),
    [
        (2, late(1), 1, "Rank 1 comes late, as it is calling time.sleep"),
        (4, late(0), 0, "Rank 0 comes late"),
        (4, lambda rank, step: 0.05 * (rank == step % 4), None, "A rank that changes"),
        (6, late(2, 4), None, "Ranks 2 and 4 come late, as they are"),
        (24, late(*range(8, 16)), None, "The 8 ranks on `node1` come late"),
        (24, late(11), 11, "Rank 11 comes late"),
    ],
)
def test_the_late_rank_its_line_and_its_cost(tmp_path, ranks, delay, rank, words, skew):
    (first,) = report(write(tmp_path, ranks, delay, skew=skew))["findings"]
    assert (first["id"], first["severity"], first["rank"]) == ("straggler", "fault", rank)
    assert first["where"] == LINE and first["summary"].startswith(words)
    assert first["cost_s"] == pytest.approx(39 * 0.05, rel=0.001)


def test_ranks_that_are_all_as_slow_wait_for_no_one(tmp_path):
    found = report(write(tmp_path, 3, late(0, 1, 2)))
    assert "straggler" not in [one["id"] for one in found["findings"]]
    assert [one["waiting_s"] for one in found["ranks"]] == [0, 0, 0]


def test_the_budget_and_the_ranks_split_transfer_from_waiting(tmp_path):
    (run,) = tb_steptime.load(write(tmp_path, 3, late(2)))
    assert run.budget["communication"] == pytest.approx(40 * TRANSFER)
    assert run.budget["waiting"] == pytest.approx(39 * 0.05)
    assert run.ranks["waiting_s"].to_list() == pytest.approx([1.95, 1.95, 0])
    assert run.ranks["idle_s"].to_list() == pytest.approx([0, 0, 1.95], abs=1e-6)
    assert run.ranks["compute_s"].to_list() == pytest.approx([39 * (COMPUTE + 0.001)] * 3)
    assert set(run.ledger.filter(part="waiting")["rank"]) == {0, 1}


def test_a_rank_and_some_steps_can_be_chosen(tmp_path):
    write(tmp_path, 3, late(2))
    (own,) = tb_steptime.load(tmp_path, rank=2)
    assert "waiting" not in own.budget and own.budget["python"] == pytest.approx(1.95)
    assert tb_steptime.load(tmp_path, steps="10:19")[0].budget["waiting"] == pytest.approx(0.5)
    status, _, said = command("report", tmp_path, "--rank", 3)
    assert status == 2 and "has ranks 0 to 2" in said


def test_without_the_other_logs_communication_is_an_upper_bound(tmp_path):
    next(write(tmp_path, 2, late(1)).rglob("*.2.steptime")).unlink()
    found = report(tmp_path)
    (part,) = (one for one in found["budget"]["parts"] if one["id"] in ("communication", "waiting"))
    assert (part["id"], part["basis"], found["ranks"]) == ("communication", "bounded", [])


def test_a_frozen_log_of_real_ranks():
    first = report(ROOT / "tests/recorder/frozen/v1-ranks/ddp")["findings"][0]
    assert (first["id"], first["rank"], first["severity"]) == ("straggler", 1, "fault")
    assert "waiting for its batch" in first["summary"] and "num_workers" in first["fix"]


def test_of_many_ranks_only_a_few_have_their_traces_read(tmp_path):
    copy_ranks(ROOT / "tests/recorder/frozen/v1-ranks/ddp", tmp_path, 24)
    (run,) = tb_steptime.load(tmp_path)
    assert run.ranks["overlap"].is_not_null().to_list() == [rank < 8 for rank in range(24)]
    assert (run.findings[0].rank, len(run.notices)) == (1, 1)
    assert tb_steptime.load(tmp_path, rank=20)[0].layers["op_us"].sum() > 0
