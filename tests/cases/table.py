"""Training scripts, faulty and healthy, and what the right answer is for each."""

from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT

TESTS = ROOT / "tests"
FIXED = ("--fixed",)


class Case(NamedTuple):
    stack: str
    script: Path
    arguments: tuple = ()
    finding: str | None = None
    """The id of its first finding, which is a fault. A healthy script has no fault."""
    line: str | None = None
    """Text on the line that the finding names. Python 3.7 names the last line of a call."""
    subject: str = ""
    patch: str | None = None
    """What it does to the weights: leaves them the "same" or "close", or gives "other" ones."""
    cure: tuple | None = None
    """The further arguments with which the script applies its author's own."""
    remains: bool = False
    """The patch makes the fault smaller, but it is still one."""
    also_busy: bool = False
    """It is recorded a second time, beside a busy process and another run."""
    status: int = 0

    @property
    def variants(self):
        """The ways in which it is run. Each has a log."""
        wanted = {"plain": True, "patched": self.patch, "cured": self.cure, "busy": self.also_busy}
        return [name for name, is_wanted in wanted.items() if is_wanted]


def _analysis(command, **more):
    name, *arguments = command.split()
    script = TESTS / "analysis/scripts" / f"{name}.py"
    stack = "tf1" if script.read_text().startswith('"""TF 1') else "tf2"
    return Case(stack, script, tuple(arguments), **more)


def _workload(command, **more):
    name, *arguments = command.split()
    script = TESTS / "workloads/scripts" / f"{name}.py"
    return Case(name[:3], script, (*arguments, "--logdir", "logs"), **more)


def _framework(command, **more):
    name, *arguments = command.split()
    return Case("torch", TESTS / "frameworks/scripts" / f"{name}.py", tuple(arguments), **more)


def _planted(make, command, finding, subject):
    return make(command, finding=finding, subject=subject, cure=FIXED)


def _field(finding, line="# cause", patch="same", cure=FIXED, remains=False):
    return {"finding": finding, "line": line, "patch": patch, "cure": cure, "remains": remains}


def _fault(finding, patch="same", line=None, remains=False):
    cure = None if patch else FIXED
    return {"finding": finding, "line": line, "patch": patch, "cure": cure, "remains": remains}


PLANTED = {
    "slow_first_save": _planted(_workload, "tf1/slow_save", "slow-first-save", "ModelCheckpoint"),
    "growing_graph": _planted(_workload, "tf1/graph_growth", "graph-growth", "ctc_decode"),
    "slow_map_tf1": _planted(_workload, "tf1/input_bound", "input-bound", "denoise"),
    "frequent_saves": _planted(_workload, "tf2/frequent_saves", "save-overhead", "ModelCheckpoint"),
    "slow_map_tf2": _planted(_workload, "tf2/input_bound", "input-bound", "denoise"),
    "python_argument": _planted(_workload, "tf2/retracing", "retracing", "train_step"),
    "slow_callback": _planted(_analysis, "planted callback", "python-gap", "summarise_weights"),
    "slow_generator": _planted(_analysis, "planted generator", "input-bound", "slow_examples"),
    "growing_dataset": _planted(_analysis, "planted datasets", "graph-growth", "map"),
    "growing_layer": _planted(_analysis, "planted slowdown", "slowdown", "net/recall"),
    "kept_arrays": _planted(_analysis, "planted memory", "memory-growth", "process memory"),
    "slow_worker": _planted(_analysis, "cluster", "straggler", "worker:1"),
}

# Slow TensorFlow scripts as other people write them.
_FIELD = {
    "field/predict_in_loop": _field("call-setup"),
    "field/no_tf_function": _field("eager-execution", patch="close"),
    "field/histogram_freq": _field("summaries"),
    "field/summaries_each_step": _field("summaries"),
    "field/validation_setup": _field("evaluation-overhead", "model.fit("),
    "field/shuffle_refill": _field("iterator-restarts", patch=None),
    "field/map_before_batch": _field("input-bound"),
    "field/no_clear_session": _field("graph-growth"),
    "field/float16_on_cpu": _field("slow-dtype", patch="other"),
    "field/run_eagerly": _field("eager-execution", "model.compile(", "close"),
    "field/functions_eagerly": _field("eager-execution", patch="close"),
    "field/xla_shapes": _field("shape-compiles", patch="close"),
    "field/validation_steps": _field("evaluation-overhead", "verbose=0"),
    "field/list_to_tensor": _field("list-conversion"),
    "field/hdf5_batches": _field("input-bound"),
    "field/dense_embedding": _field("dense-update", patch="other"),
    "field/dense_embedding_tf1": _field("dense-update", patch="other"),
    # Its `fit` and its `evaluate` cost about the same, so either line may be named.
    "field/fit_in_loop": _field("call-setup", "verbose=0", "close"),
    "field/summary_loop": _field("summaries"),
    "field/slow_map_waits": _field("input-bound", "time.sleep", remains=True),
    "field/sequence_waits": _field("input-bound"),
    "field/map_then_shuffle": _field("input-bound"),
    "field/accuracy_in_loop": _field("graph-growth"),
    "field/changing_lengths": _field("retracing", patch="close"),
    "field/cosine_schedule": _field("graph-growth", cure=None),
    "field/click_stream": _field("iterator-restarts", ".shuffle(", None, None),
    "field/leaf_generator": _field("evaluation-overhead", "verbose=2", None, None),
    "field/safe_saver": _field("save-overhead", "sess.run(", None, cure=None),
    "field/sensor_records": _field("input-bound", cure=None),
    "field/ragged_tagger": _field("shape-compiles", "@function(", "close", None),
    "field/iterator_each_step": _field("iterator-restarts", patch=None),
    "field/take_each_epoch": _field("iterator-restarts", patch=None, cure=None),
    "field/single_examples": _field("step-overhead", cure=None),
    "field/python_metric": _field("python-op", patch=None, cure=None),
    "field/scalars_each_batch": _field("summaries", cure=None),
    "field/saves_each_batch": _field("save-overhead", cure=None),
    "field/saves_each_step": _field("save-overhead", cure=None),
    "field/first_save": _field("slow-first-save", cure=None),
    "field/shuffle_then_map": _field("input-bound", patch="other", cure=None),
    "field/random_map": _field("input-bound", patch="other", cure=None, remains=True),
    "field/short_epochs": _field("epoch-overhead", patch=None),
    "everyday/checkpoint_fix": _field("save-overhead", "ModelCheckpoint(", None, cure=None),
    "everyday/image_folder": _field(
        "input-bound", "image_dataset_from_directory(", "other", ("fixed",)
    ),
    "everyday/pydataset_fix": _field("input-bound", "time.sleep", "other", None),
    "everyday/tf1_unscoped_eval": _field("evaluation-overhead", "cost.eval", cure=None),
    "everyday/predict_in_loop": _field("call-setup", "net.predict(row", cure=None),
    "everyday/eager_loop": _field("eager-execution", "def update", None, None),
    "threads/click_records": _field("input-bound"),
    "threads/gan_logging": _field("retracing", patch="other"),
    "threads/multitask_assays": _field("save-overhead", "saver.save("),
    "threads/estimator_rounds": _field("call-setup", "estimator.train(", None),
    "threads/ordinal_ratings": _field("example-loop", patch=None),
    "threads/curve_fit": _field("epoch-overhead", patch=None),
    "threads/denoiser": _field("graph-growth", patch=None),
    "threads/dqn_replay": _field("call-setup", patch="close"),
    "threads/spoken_words": _field("input-bound", "np.fft.rfft(", None),
    "threads/tape_classifier": _field("eager-execution", patch="close"),
    "threads/title_model": _field("evaluation-overhead", "sess.run(loss", remains=True),
}

# A comment with the first argument, or else `# cause`, marks the line.
_FRAMEWORKS = {
    "torch_faults slow_examples": _fault("input-bound", remains=True),
    "torch_faults short_epochs": _fault("worker-restarts"),
    "torch_faults rows_of_a_tensor": _fault("input-bound", None),
    "torch_faults anomalies": _fault("anomaly-detection"),
    "torch_faults history": _fault("kept-graphs"),
    "torch_faults carried_state": _fault("kept-graphs", None),
    "torch_faults new_sizes": _fault("retracing", "other"),
    "torch_faults lists_of_arrays": _fault("list-conversion"),
    "torch_faults saves": _fault("save-overhead"),
    "lightning_faults saves_by_step": _fault("save-overhead"),
    "lightning_faults saves_by_default": _fault("save-overhead"),
    "lightning_faults validates": _fault("evaluation-overhead"),
    "lightning_faults validates_each_epoch": _fault("evaluation-overhead"),
    "lightning_faults anomalies": _fault("anomaly-detection"),
    "transformers_faults saves": _fault("save-overhead"),
    "transformers_faults evaluates": _fault("evaluation-overhead"),
    "transformers_faults slow_examples": _fault("input-bound", "other", remains=True),
    "jax_faults static_rate": _fault("retracing", "other"),
    "jax_faults new_shapes": _fault("retracing", None),
    "jax_faults new_functions": _fault("retracing", None),
    "jax_faults saves": _fault("save-overhead"),
    "keras_faults slow_batches torch": _fault("input-bound", remains=True),
    "keras_faults saves jax": _fault("save-overhead"),
    "field/digits_convnet": _fault("worker-restarts", None),
    "field/flax_house_prices": _fault("eager-execution", None),
    "field/keras_churn": _fault("eager-execution", "other", "model.compile("),
    "field/nnx_growth_model": _fault("model-splitting", None),
    "field/skipgram": _fault("dense-update", None, ".step()"),
    "field/ticket_classifier": _fault("padding", None, ".train()"),
    "field/gridworld_dqn": _fault("list-conversion"),
}

# These have a cure and no patch to check. Their cost must be what the cure saves.
CURED = {
    "tune_collect": (_framework, "garbage-collection"),
    "replay_copy": (_framework, "copies"),
    "lightning_logging": (_framework, "summaries"),
    "lightning_respawn": (_framework, "worker-restarts"),
    "jax_list_batches": (_framework, "list-conversion"),
    "jax_linesearch": (_framework, "retracing"),
    "too_many_threads": (_framework, "too-many-threads"),
    "stream_rebuild": (_analysis, "rebuilt-model"),
    "unlisted numpy": (_framework, "python-in-step"),
    "unlisted elements": (_framework, "python-in-step"),
    "unlisted process": (_framework, "python-gap"),
}

WORKLOADS = {
    "sessions": _workload("tf1/healthy"),
    "estimator": _workload("tf1/estimator"),
    "monitored": _workload("tf1/monitored"),
    "gpflow": _workload("tf1/gpflow_timelines"),
    "cnn": _workload("tf2/healthy_cnn --steps 20"),
    "cnn_under_xla": _workload("tf2/healthy_cnn --steps 10 --jit"),
    "transformer": _workload("tf2/transformer --steps 15"),
    "transformer_under_xla": _workload("tf2/transformer --steps 15 --jit"),
}
_EVERYDAY = ["everyday/two_fits", "everyday/model_sweep", "everyday/steps_per_execution"]
PIPELINES = ["edge", "wide", "interleave", "generator"]


def _healthy(folder):
    return sorted(f"healthy/{path.stem}" for path in TESTS.glob(f"{folder}/scripts/healthy/*.py"))


def _marked(command, answer):
    mark = f"# {[*command.split(), 'cause'][1]}"
    return _framework(command, **answer | {"line": answer["line"] or mark})


def _named(prefix, cases):
    return {f"{prefix}/{name}".replace(" ", "-"): case for name, case in cases.items()}


FAULTY = {
    **_named("planted", PLANTED),
    **{name: _analysis(name, **answer) for name, answer in _FIELD.items()},
    **_named("frameworks", {name: _marked(name, answer) for name, answer in _FRAMEWORKS.items()}),
    **_named(
        "cured",
        {name: _planted(make, f"field/{name}", id_, "") for name, (make, id_) in CURED.items()},
    ),
    "sized/narrow_eager": _analysis("sized eager-execution 32", finding="eager-execution"),
    "sized/large_table": _analysis("sized dense-update 200000", finding="dense-update"),
}
HEALTHY = {
    **_named("workloads", WORKLOADS),
    **{name: _analysis(name, also_busy=True) for name in _healthy("analysis")},
    **{name: _analysis(name) for name in _EVERYDAY},
    **_named("frameworks", {name: _framework(name) for name in _healthy("frameworks")}),
    "sized/wide_eager": _analysis("sized eager-execution 2048"),
    "sized/small_table": _analysis("sized dense-update 500"),
}
# Each of these has a test of its own.
OTHER = {
    **{f"pipelines/{name}": _analysis(f"pipelines {name}") for name in PIPELINES},
    "threads/short_texts": _analysis("threads/short_texts", finding="padding"),
    "everyday/crashed_run": _analysis("everyday/crashed_run", status=1),
}
CASES = FAULTY | HEALTHY | OTHER

# These get the same kind of edit as the case that they name, so only that one is run live.
SAME_EDIT = {
    "field/cosine_schedule": "field/accuracy_in_loop",
    "field/functions_eagerly": "field/run_eagerly",
    "field/histogram_freq": "field/scalars_each_batch",
    "field/validation_steps": "field/validation_setup",
    "threads/dqn_replay": "everyday/predict_in_loop",
    "frameworks/lightning_faults-validates_each_epoch": "frameworks/lightning_faults-validates",
    "field/predict_in_loop": "everyday/predict_in_loop",
    "field/slow_map_waits": "field/random_map",
    "field/sensor_records": "field/map_before_batch",
    "field/xla_shapes": "field/ragged_tagger",
    "threads/click_records": "field/map_before_batch",
    "threads/multitask_assays": "field/saves_each_step",
    "threads/tape_classifier": "field/no_tf_function",
    "threads/title_model": "everyday/tf1_unscoped_eval",
    "frameworks/field/gridworld_dqn": "frameworks/torch_faults-lists_of_arrays",
    "frameworks/keras_faults-slow_batches-torch": "everyday/pydataset_fix",
    "frameworks/keras_faults-saves-jax": "field/saves_each_batch",
    "frameworks/lightning_faults-anomalies": "frameworks/torch_faults-anomalies",
}

# These get their edit only from `fix --verify`, or only once their cure's switch is taken out.
TRIED = {
    "planted/slow_first_save": "close",
    "planted/growing_graph": "same",
    "planted/frequent_saves": "same",
    "planted/python_argument": "other",
    "planted/slow_callback": "same",
    "field/iterator_each_step": "other",
    "field/take_each_epoch": "other",
    "field/safe_saver": "same",
    "threads/curve_fit": "close",
    "threads/denoiser": "other",
    "threads/estimator_rounds": "other",
    "threads/spoken_words": "close",
    "frameworks/torch_faults-rows_of_a_tensor": "same",
    "frameworks/torch_faults-carried_state": "other",
    "frameworks/jax_faults-new_functions": "same",
    "frameworks/field/digits_convnet": "other",
    "frameworks/field/flax_house_prices": "close",
    "frameworks/field/nnx_growth_model": "same",
    "frameworks/field/ticket_classifier": "other",
    "cured/tune_collect": "same",
    "cured/replay_copy": "same",
    "cured/lightning_logging": "same",
    "cured/jax_list_batches": "same",
    "cured/stream_rebuild": "other",
    "cured/unlisted-elements": "same",
}
