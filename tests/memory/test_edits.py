"""The edits that make a step fit, and when they are refused."""

import pytest

from tb_steptime.edits.script import Refusal, Script
from tb_steptime.frameworks.torch.remedies.fitting import fix_for
from tb_steptime.model.records import Cure, Rehearsal

LOOP = """import torch
for x, y in data:
    out = model(x)  # the logits
    loss = {loss}
    optimizer.zero_grad()
    loss.backward()
    {after}
"""
MEAN = "F.cross_entropy(out, y)"


def patched(text, cure, trains=True):
    script = Script("t.py", text.encode())
    edit = fix_for(cure, Rehearsal(first="t.py:3", last="t.py:6", trains=trains, batch_size=8)).edit
    return script.after(edit.make(lambda where: (script, int(where.partition(":")[2]))))


def in_parts(loss=MEAN, after="print(loss)"):
    cure = Cure("batch", 1, True, batch_size=2, tensors=["x", "y"])
    return patched(LOOP.format(loss=loss, after=after), cure)


def test_parts_are_cleared_once_and_keep_comments_and_the_whole_loss():
    assert in_parts().splitlines()[2:] == [
        "    # the logits",
        "    optimizer.zero_grad()",
        "    loss_total = 0",
        "    for x_part, y_part in zip(x.split(2), y.split(2)):",
        "        out = model(x_part)",
        "        loss = F.cross_entropy(out, y_part)",
        "        loss = loss * (len(x_part) / len(x))",
        "        loss.backward()",
        "        loss_total += loss.detach()",
        "    loss = loss_total",
        "    print(loss)",
    ]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"loss": "F.cross_entropy(out, y, reduction='sum')"}, "plain mean"),
        ({"loss": "F.cross_entropy(out @ out.T, diagonal)"}, "plain mean"),
        ({"loss": "my_loss(out, y)"}, "plain mean"),
        ({"after": "print(out.argmax(1))"}, "`out` is used afterwards"),
    ],
)
def test_parts_are_refused_where_the_results_would_differ(changes, reason):
    with pytest.raises(Refusal, match=reason):
        in_parts(**changes)


def test_batch_normalization_gets_advice_and_no_patch():
    fix = fix_for(
        Cure("batch", 1, True, batch_size=2, has_statistics=True), Rehearsal(batch_size=8)
    )
    assert fix.edit is None and "the update differs" in fix.advice


@pytest.mark.parametrize("line", ["g = torch.autograd.grad(out, x)", 'note = """a\n b"""'])
def test_no_grad_is_refused_where_it_would_change_the_code(line):
    with pytest.raises(Refusal):
        patched(
            f"import torch\nfor x in data:\n    out = model(x)\n    {line}\n",
            Cure("no_grad", 1, True),
            False,
        )


def test_a_log_cannot_write_code_through_a_blocks_name():
    cure = Cure("checkpoint", 1, True, variable="model", blocks=['model/a"]; evil(["'])
    with pytest.raises(Refusal, match="not plain"):
        patched(LOOP.format(loss=MEAN, after="pass"), cure)
