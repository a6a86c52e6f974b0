"""Advice on a loader's workers names what the user can change, and only if it would pay."""

import hashlib

import pytest

from tb_steptime.analysis.pipeline import pipeline
from tb_steptime.edits.script import Refusal
from tb_steptime.formats.io.reading import Limits
from tb_steptime.frameworks.torch.remedies.loaders import for_slow_input
from tb_steptime.remedies.sources import Files
from tb_steptime.runs import read_runs
from tests.builders import ns, recorded, timed

FLAG = "parser.add_argument('--readers')\nDataLoader(data, num_workers=options.readers)"
HYDRA = "class Digits:\n    def loader(self): DataLoader(data, num_workers=self.hparams.readers)"


def advise(folder, text, cores=4, busy=1.0, step=0.01, starts=0.01, load=1.0, **loader):
    """For 100 steps that each wait 10 ms. The loader is on the second line of `text`."""
    (folder / "t.py").write_text(text)
    seconds, workers = 100 * (step + 0.01), loader.get("workers", 0)
    making = [[["__getitem__", "t.py", 1, True]], 10**7 * 100]
    options = {
        "holdings": {"of": "DataLoader:1", "looked": True, "start_method": "fork"},
        "hydra": {"of": "Digits", "key": "data", "takes": "size readers"},
    }
    more = [
        {"type": "source", "hashes": {"t.py": hashlib.sha256(text.encode()).hexdigest()}},
        {"type": "loader", "name": "DataLoader:1", "where": "t.py:2", "made_by": "DataLoader"}
        | loader,
        timed("iterator", 1 - starts, starts, stage="DataLoader:1"),
        timed("stacks", 1, seconds, during="input", stacks=[making], cpu_ns=round(load * 1e9)),
        {"type": "sample", "time": ns(1.5), "cpu_ns": 1},
        {"type": "sample", "time": ns(2.5), "cpu_ns": round(busy * 1e9)}
        | ({} if workers else {"fetch_ns": 10**9, "fetch_cpu_ns": round(load * 1e9)}),
        *(
            {"type": "option", "name": k, "where": "t.py:1", "values": v}
            for k, v in options.items()
        ),
    ]
    columns = {"kind": ["input", "train"] * 100, "name": ["next", "Net"] * 100}
    born = {"cores": cores, "directory": str(folder)}
    recorded(folder / "logs", [0.01, step] * 100, [0] * 200, more, born=born, **columns)
    (run,), _ = read_runs([str(folder / "logs")], None, Limits())
    return for_slow_input(run, pipeline(run), None, None), Files(run)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (FLAG, "run the script with `--readers 4`"),
        (HYDRA, "run the script with `data.readers=4`"),
        ("\nDataLoader(data, num_workers=int(os.environ['READERS']))", "with `READERS=4`"),
        ("\nDataLoader(data, num_workers=cfg['data'].readers)", '`cfg["data"].readers` to 4'),
    ],
)
def test_a_value_from_outside_is_set_there_and_never_patched(tmp_path, text, advice):
    fix, files = advise(tmp_path, text)
    assert advice in fix.advice and "num_workers" not in fix.advice + (fix.code or "")
    with pytest.raises(Refusal, match="must not override"):
        list(fix.edit.make(files.open))


def test_a_packages_loader_gets_its_workers_through_the_users_call(tmp_path):
    fix, files = advise(tmp_path, "\nkit.batches(workers=0)", made_by="batches", keyword="workers")
    assert "pass `workers=4` to `batches` at t.py:2" in fix.advice
    assert files.open("t.py:2")[0].after(fix.edit.make(files.open)) == "\nkit.batches(workers=4)"


@pytest.mark.parametrize(
    ("facts", "saves", "why_not"),
    [
        ({"cores": 4}, 1, None),
        ({"cores": 2, "load": 0, "busy": 0.5}, 1, None),
        ({"cores": 2, "busy": 1.5}, 0.5, None),
        ({"cores": 2, "busy": 1.5, "step": 0.03, "workers": 1}, 0.5, None),
        ({"cores": 2, "busy": 1.8, "step": 0.03, "workers": 2}, 0, "no core to spare"),
        ({"cores": 4, "step": 0.03, "workers": 1, "starts": 0.9}, 0.1, "about 900 ms to start"),
    ],
)
def test_what_workers_save_is_net_of_busy_cores_and_their_start(tmp_path, facts, saves, why_not):
    fix, _ = advise(tmp_path, "\nDataLoader(data)", **facts)
    assert fix.saves == pytest.approx(saves, abs=0.05)
    assert (why_not in fix.advice and fix.edit is None) if why_not else "num_workers=" in fix.code
