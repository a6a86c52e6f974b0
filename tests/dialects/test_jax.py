"""The layer and the phase in the name of a JAX instruction."""

import pytest

from tb_steptime.frameworks.jax import dialect as jax
from tb_steptime.model.ops import Phase

FORWARD, BACKWARD = Phase.FORWARD, Phase.BACKWARD


@pytest.mark.parametrize(
    ("name", "row", "phase"),
    [
        ("jvp(Net)/block_0/dense/dot_general", "Net/block_0/dense", FORWARD),
        ("transpose(jvp(Net))/block_0/dense/dot_general", "Net/block_0/dense", BACKWARD),
        ("jvp(Net)/Net.encode/up/jit(relu)/max", "Net/up", FORWARD),
        ("jvp(body)/cond/dot_general", "body/cond", FORWARD),
        ("jvp(Net)/while/body/closed_call/cell/tanh", "Net/cell", FORWARD),
        ("jvp(Net)/cond/branch_1_fun/expert/mul", "Net/expert", FORWARD),
        ("jvp(Net)/attention/bqd,bkd->bqk/dot_general", "Net/attention", FORWARD),
        ("transpose(jvp(Net))/jvp(Net)/checkpoint/rematted_computation/up/add", "Net/up", BACKWARD),
        ("transpose(jvp(steptime.loss))/mse/neg", "(loss)", BACKWARD),
        ("jvp()/square", "(loss)", FORWARD),
        ("steptime.optimizer/adam/sub", "(optimizer)", Phase.OPTIMIZER),
    ],
)
def test_owner(name, row, phase):
    assert jax.owner_of(f"jit(step)/{name}", has_layers=True) == (row, phase)


def test_a_model_without_scopes_is_not_taken_for_its_loss():
    assert not jax.has_layer("jit(step)/steptime.optimizer/add")
    assert jax.owner_of("jit(step)/jvp()/tanh", has_layers=False) == ("(no layer)", FORWARD)
