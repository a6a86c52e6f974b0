"""An edit changes what it means to, and no other byte."""

import ast
import contextlib

import pytest

from tb_steptime.edits import calls, effects, scopes
from tb_steptime.edits.script import Refusal, Script
from tb_steptime.frameworks.jax import remedies as jax
from tb_steptime.frameworks.tensorflow.remedies import graphs, vectorizing
from tb_steptime.frameworks.torch.remedies import autograd
from tb_steptime.model import records
from tb_steptime.remedies import traceable


def edited(text, name, make):
    script = Script("t.py", text.encode())
    (call,) = (node for node in ast.walk(script.tree) if calls.name_of(node) == name)
    made = make(script, call)
    return script.after(made if isinstance(made, list) else [made])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(k=2)"),
        ("f(k = 1)  # one", "f(k = 2)  # one"),
        ("f('é€', (a + b))", "f('é€', (a + b), k=2)"),
        ("f(a,)", "f(a, k=2)"),
        ("f(a  # last)\n)", "f(a, k=2  # last)\n)"),
        ("f(\r\n\ta,  # note\r\n)\r\n", "f(\r\n\ta,  # note\r\n\tk=2,\r\n)\r\n"),
        ("\x0c\nx = 'a\u2028b'; f(a)", "\x0c\nx = 'a\u2028b'; f(a, k=2)"),
        ("o = {'k': 1}\nf(**o)", "o = {'k': 2}\nf(**o)"),
        ("o = dict(j=1)\nf(**o)", "o = dict(j=1)\nf(**o, k=2)"),
        ("o = load()\nf(**o)", None),
        ("o = {'k': 1}\ng(**o)\nf(**o)", None),
        ("o = {'j': 1}\ng(**o)\nf(**o)", "o = {'j': 1}\ng(**o)\nf(**o, k=2)"),
        ("o = {'j': 1}\no.update(c)\nf(**o)", None),
        ("f(*a)", None),
        ("f(x for x in y)", None),
    ],
)
def test_setting_an_argument(before, after):
    def make(script, call):
        return calls.set_argument(script, call, "k", "2")

    if after is None:
        with pytest.raises(Refusal):
            edited(before, "f", make)
    else:
        assert edited(before, "f", make) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("d = a.map(f).batch(2)", "d = a.batch(2)"),
        ("d = (a\n  .map(f)\n  .batch(2))", "d = (a\n  .batch(2))"),
        ("d = a \\\n  .map(f) \\\n  .batch(2)", "d = a \\\n  .batch(2)"),
        ("d = d.map(f)\nd = d.batch(2)\n", "d = d.batch(2)\n"),
        ("d = d.map(f)  # parse\nd = d.batch(2)\n", "# parse\nd = d.batch(2)\n"),
    ],
)
def test_taking_a_call_out_of_a_chain(before, after):
    assert edited(before, "map", calls.unchain) == after


@pytest.mark.parametrize(
    ("body", "loop"),
    [("pass", 1), ("data = other", 3), ("data.append(1)", 3), ("data.x = 1", 3)],
)
def test_code_leaves_only_loops_that_leave_its_values_alone(body, loop):
    script = Script("t.py", f"for a in b:\n  {body}\n  for c in d:\n    iter(data)\n".encode())
    assert scopes.loop_to_leave(script, calls.on_line(script, 4)[0]).lineno == loop


@pytest.mark.parametrize(
    "line",
    [
        "history.append(loss)",
        "self.steps += 1",
        "print(loss)",
        "x = loss.numpy()",
        "x = x + np.random.rand()",
        "x = x * rate",
        "log(loss)",
        "x = x + generator.normal()",
        "x = x + noise()",
        "x = x * config.decay",
    ],
)
def test_a_step_that_needs_python_gets_no_decorator(line):
    text = "def log(v):\n  print(v)\ndef step(self, x, loss):\n  {}\nfor rate in rates:\n  pass\n"
    text += "  config.decay = rate\nimport tensorflow as tf, numpy as np\nfrom mine import noise\n"

    def check(body):
        script = Script("t.py", text.format(body).encode())
        traceable.check([script], [(script, scopes.function_at(script, 3))])

    check("own = [x]; own.append(tf.square(loss))")
    with pytest.raises(Refusal):
        check(line)


@pytest.mark.parametrize(
    ("body", "is_safe"),
    [
        ("tf.cast(x, tf.float32) / 255, x[..., :1]", True),
        ("x[1:]", False),
        ("tf.stack([x, y])", False),
        ("x - tf.reduce_mean(x)", False),
        ("x * y", False),
        ("x, 1", False),
    ],
)
def test_only_a_function_that_ignores_the_batch_axis_is_mapped_as_it_is(body, is_safe):
    script = Script("t.py", f"def f(x, y):\n  return {body}\nf".encode())
    assert vectorizing._ignores_leading_axes(script, script.tree.body[1].value) == is_safe


def refusing(reason):
    return pytest.raises(Refusal, match=reason) if reason else contextlib.nullcontext()


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("p.add_argument('-j', '--jobs', default='hunter2')\nf(k=args.jobs)", "the flag `--jobs`"),
        ("p.add_argument('--n-cpu', dest='j')\nn = args.j\nf(k=n)", "the flag `--n-cpu`"),
        ("flags.DEFINE_integer('j', 0, 'hunter2')\nf(k=FLAGS.j)", "the flag `--j`"),
        ("@click.option('--jobs')\ndef main(jobs):\n  f(k=jobs)", "the flag `--jobs`"),
        ("p.add_argument('--j')\ndef g(n=0):\n  f(k=n)\ng(a.j)", "the flag `--j`"),
        (
            "p.add_argument('--j')\nclass D:\n  def __init__(self, n):\n    self.n = n\n"
            "  def g(self):\n    f(k=self.n)\nD(n=a.j)",
            "the flag `--j`",
        ),
        ("f(k=self.hparams.jobs)", "the setting `self.hparams.jobs`"),
        ("f(k=c['data']['jobs'])", """the setting `c["data"]["jobs"]`"""),
        ("f(k=c.get('jobs', 'hunter2'))", """the setting `c["jobs"]`"""),
        ("f(k=int(os.environ.get('JOBS', 'hunter2')))", "the environment variable `JOBS`"),
        ("n = int(os.getenv('JOBS'))\nf(k=n)", "the environment variable `JOBS`"),
        ("from settings import JOBS\nf(k=JOBS)", "`JOBS`"),
        ("n = 0\nexec(open('hunter2').read())\nf(k=n)", "`n`"),
        ("n = 0\nif fast:\n  n = 1\nf(k=n)", "`n`"),
        ("f(k=0 if '--debug' in sys.argv else 1)", "the flag `--debug`"),
        ("f(**c.loader)", "the setting `c.loader`"),
        ("f(k=load('hunter2'))", "line 1"),
    ],
)
def test_a_value_from_outside_is_named_with_the_value_to_give_it(text, source):
    with pytest.raises(Refusal) as refusal:
        edited(text, "f", lambda *found: calls.set_argument(*found, "k", "47"))
    said = str(refusal.value)
    assert source in said and "47" in said and "hunter2" not in said


def test_a_constant_is_changed_where_it_is_set_unless_others_use_it():
    def make(script, call):
        return calls.set_argument(script, call, "k", "4")

    assert edited("JOBS = 0\nf(k=JOBS)", "f", make) == "JOBS = 4\nf(k=JOBS)"
    with refusing("other lines use"):
        edited("JOBS = 0\nf(k=JOBS)\ng(JOBS)", "f", make)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("if __name__ == '__main__':\n  f(True)", None),
        ("p.add_argument('--debug')\nif a.debug:\n  f(True)", "--debug"),
        ("def on():\n  f(True)\nif c.debug:\n  on()", "c.debug"),
    ],
)
def test_a_switch_that_a_flag_guards_stays(text, reason):
    with refusing(reason):
        assert "f(False)" in edited(text, "f", lambda *found: calls.switch(*found, "k", "False", 0))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return jax.tree.map(lambda w: w - (1 - keep) * w, x)", None),
        ("y = jnp.tanh(x); scale = 1 / keep; return y * scale", None),
        ("return x[: int(keep * n)]", "Python number"),
        ("count = keep * x.shape[0]; return x[: int(count)]", "Python number"),
        ("return x * math.exp(-keep * 2)", "Python number"),
        ("return x if keep * 2 > 1 else -x", "Python number"),
        ("return shrink(x, keep * 2)", "Python number"),
    ],
)
def test_a_static_argument_is_traced_only_if_it_meets_an_array_first(body, reason):
    text = "import jax, jax.numpy as jnp\n@partial(jax.jit, static_argnums=1)\n"
    script = Script("t.py", f"{text}def f(x, keep):\n  {body}\n".encode())
    trace = records.Compile("f", 0, 0, defined="t.py:2")
    change = records.Change("keep", "0.5", "0.6", "value")
    edit = jax.FIXES.for_changing_argument(None, trace, None, change).edit
    with refusing(reason):
        assert "static_argnums=()" in script.after(edit.make(lambda where: (script, 2)))


@pytest.mark.parametrize(
    ("later", "reason"),
    [("print(sum(kept))", None), ("mean = sum(kept) / 2\nmean.backward()", "need the graph")],
)
def test_a_loss_is_detached_only_if_nothing_differentiates_it_later(later, reason):
    script = Script("t.py", f"loss.backward()\nkept.append(loss)\n{later}".encode())
    edit = autograd.for_kept_graphs(records.Option("kept", "t.py:2", {"loss": "loss"})).edit
    with refusing(reason):
        assert "append(loss.detach())" in script.after(edit.make(lambda where: (script, 2)))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("s.run(tf.argmax(out, 1))", None),
        ("s.run(tf.assign(out, 0.9**i))", None),
        ("s.run(tf.assign(out, other * i))", "change"),
        ("s.run(tf.argmax(rows, 1))", "may change"),
        ("s.run(tf.random_normal([2]))", "state of its own"),
        ("tf.train.Saver().save(s, path)", "state of its own"),
    ],
)
def test_only_ops_without_state_leave_a_loop(line, reason):
    text = "import tensorflow as tf\nout, other = tf.ones(2), tf.ones(2)\nrows = [1]\n"
    script = Script("t.py", f"{text}for i in range(9):\n  {line}\n".encode())
    edit = graphs.for_growth("ops", "t.py:5", None, ["t.py:5"]).edit
    with refusing(reason):
        assert "tf." not in script.after(edit.make(lambda where: (script, 5))).splitlines()[-1]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("with open(self.paths[i]) as file:\n    file.seek(4)\n    return file.read()", None),
        ("self.file.seek(i)", "threads share"),
        ("self.buffer[:] = i", "would change"),
        ("np.random.seed(i)", "threads share"),
        ("return next(rows)", "threads share"),
    ],
)
def test_threads_run_only_code_that_shares_no_state(body, reason):
    script = Script("t.py", f"import numpy as np\ndef get(self, i):\n  {body}\n".encode())
    with refusing(reason):
        effects.check_reentrant(script, [scopes.function_at(script, 2)])
