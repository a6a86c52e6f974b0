"""Loops are run before and after their patch, at many lengths: the last save always stays."""

import textwrap
from types import SimpleNamespace

import pytest

from tb_steptime.edits.script import Refusal, Script
from tb_steptime.remedies import in_loops

SAVE = "store.save(state.steps)"
RUN = SimpleNamespace(saves=[], scope=None, framework="torch", records=lambda kind: [])
KEEPS_THE_SAME = [
    "for i in range(n):\n  train()\n  SAVE",
    "for i in range(n):\n  train()\n  if (i + 1) % 4 == 0:\n    SAVE\n    print(i)",
    "for i in range(1, n + 1):\n  train()\n  if i % 4 == 0:\n    SAVE",
    "for i in range(n):\n  train()\n  if i % 4 == 3 and rank == 0:\n    SAVE",
    "for i in range(n):\n  train()\n  if i > 0 and i % 4 == 0:\n    SAVE",
    "for i in range(n):\n  train()\n  if i % 4 == 0 or i == n - 1:\n    SAVE",
    "for i in range(n):\n  train()\n  if rank == 0:\n    SAVE",
    "for e in range(2):\n  for i in range(n):\n    train()\n    if i % 4 == 0:\n      SAVE",
    "K = 4\ndef keep():\n  SAVE\nfor i in range(n):\n  train()\n  if i % K == 0:\n    keep()",
]
SAVES_AFTERWARDS = [
    "for i, row in enumerate(iter(range(n))):\n  train()\n  SAVE",
    "for i, row in enumerate(iter(range(n))):\n  train()\n  if (i + 1) % 4 == 0:\n    SAVE",
    "i = 0\nwhile i < n:\n  train()\n  i += 1\n  if i % 4 == 0 and rank == 0:\n    SAVE",
    "i = 0\nfor e in range(2):\n  for row in range(n):\n    train()\n    i += 1\n"
    "    if i % 4 == 0:\n      SAVE",
    "for i in range(999):\n  if i >= n:\n    break\n  train()\n  if i % 4 == 0:\n    SAVE",
]


def patched(text, make=in_loops.saves, marker=".save("):
    script = Script("t.py", text.encode())
    line = next(n for n, each in enumerate(text.splitlines(), 1) if marker in each)
    return script.after(make(RUN, lambda where: (script, line), f"t.py:{line}", 15))


def saves_of(text, n):
    saved, state = [], SimpleNamespace(steps=0)

    def train():
        state.steps += 1

    store = SimpleNamespace(save=saved.append)
    exec(text, {"n": n, "rank": 0, "train": train, "state": state, "store": store})
    return saved, state.steps


@pytest.mark.parametrize("loop", KEEPS_THE_SAME + SAVES_AFTERWARDS)
def test_the_last_save_stays_at_any_length(loop):
    before = loop.replace("SAVE", SAVE)
    after = patched(before)
    for n in (*range(70), 199, 200, 201):
        (was, steps), (now, trained) = saves_of(before, n), saves_of(after, n)
        assert trained == steps and (steps or now == [])
        if loop in KEEPS_THE_SAME:
            assert now[-1:] == was[-1:] and set(now) <= set(was)
        elif was:
            assert now[-1] == steps
    assert len(now) < len(was) / 5


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if i % 4 == 0:\n  SAVE\n  scheduler.step()", "calls `step`"),
        ("if i % 4 == 0:\n  SAVE\n  anneal()", "calls `anneal`"),
        ("if i % 4 == 0:\n  SAVE\n  target.load_state_dict(w)", "calls `load_state_dict`"),
        ("if i % 4 == 0:\n  SAVE\n  group['lr'] = 0", "may affect training"),
        ("train(rate)\nif i % 4 == 0:\n  SAVE\n  rate /= 2", "also set `rate`"),
        ("if i % 4 == 0:\n  model.eval()\n  SAVE", "calls `eval`"),
        ("loss = train()\nif loss < best:\n  SAVE", "condition on line"),
        ("loss = train()\nif i % 4 == 0 and loss < best:\n  SAVE", "condition on line"),
        ("loss = train()\nif loss != loss:\n  break\nSAVE", "end the loop early"),
        ("loss = train()\nif loss > best:\n  continue\nSAVE", "condition on line"),
        ("train()\nif tracker.improved:\n  SAVE", "condition on line"),
        ("try:\n  train()\nexcept Preempted:\n  SAVE", "condition on line"),
        ("if i % args.every == 0:\n  SAVE", "the setting `args.every`.* 15 times"),
        ("net = Net()\ntrain(net)\nstore.save(net.state_dict(), i)", "`net` is a new one"),
        ("rows = net(x)\ntorch.save({'rows': rows}, f'{i}.pt')", "`rows` is a new"),
        ("for k in range(2):\n  train()\n  store.save(nets[k].state_dict(), k)", "`k` is a new"),
        ("with open(p) as f:\n  train()\n  store.save(state, f)", "calls `train`"),
        ("f = open(p)\nstore.save(state, f)\nf.close()", "may need the file"),
        ("store.save(path)\nupload(path)", "may need the file"),
        ("store.save(f'{i}.pt')\nos.remove(old)", "may need the file"),
    ],
)
def test_a_save_that_does_more_than_save_is_left_alone(body, reason):
    text = "import os, torch\nfor i in range(n):\n" + textwrap.indent(
        body.replace("SAVE", SAVE), "  "
    )
    with pytest.raises(Refusal, match=reason):
        patched(text)


@pytest.mark.parametrize("body", ["if i % 4 == 0:\n    SAVE", "if i % 4:\n    return\n  SAVE"])
def test_a_function_that_decides_for_itself_is_not_called_less_often(body):
    text = f"def keep():\n  {body}\nfor i in range(n):\n  train()\n  keep()"
    with pytest.raises(Refusal, match="condition on line"):
        patched(text.replace("SAVE", SAVE))


@pytest.mark.parametrize(
    ("inside", "after", "reason"),
    [
        ("net.train()", "print(score)", None),
        ("pass", "print(score)", "another mode"),
        ("net.train()", "plateau.step(score)", "calls `step`"),
        ("net.train(); torch.save(net, path)", "pass", "calls `save`"),
        ("net.train()", "if score < 0.1: break", "may affect training"),
    ],
)
def test_an_evaluation_that_steers_training_is_left_alone(inside, after, reason):
    text = (
        "def evaluate(net):\n  net.eval()\n  total = net(rows).mean().item()\n"
        f"  {inside}\n  return total\n"
        f"for i in range(n):\n  if i % 4 == 0:\n    score = evaluate(model)\n    {after}\n"
    )
    if reason is None:
        assert "i % 60 == 0 or i + 4 >= n" in patched(text, in_loops.evaluations, "net(rows)")
    else:
        with pytest.raises(Refusal, match=reason):
            patched(text, in_loops.evaluations, "net(rows)")


SCORES = """
@torch.no_grad()
def score():
    net.eval()
    error = 0
    for rows in held_out:
        error += net(rows).item()
    net.train()
    return error

net, seconds = Net(), 0
for step in range(1, 121):
    update()
    if step % 6 == 0:
        start = time.perf_counter()
        score()  # here
        seconds += time.perf_counter() - start
print(seconds)
"""


@pytest.mark.parametrize("marker", ["# here", "for rows", "error +=", "net.eval()"])
def test_an_evaluation_is_made_rarer_from_its_call_or_from_a_line_inside(marker):
    rarer = "if step % 6 == 0 and (step % 90 == 0 or step + 6 >= 121):"
    wanted = SCORES.replace("if step % 6 == 0:", rarer)
    assert patched(SCORES, in_loops.evaluations, marker) == wanted
