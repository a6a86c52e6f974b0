"""A Transformer with one heavy block, compiled in the way that the first argument names.

With `provenance` as the second, it prints the modules that Inductor itself gives for each call.
"""

import json
import re
import sys

import torch
from common import weights
from torch import nn
from torch._dynamo.utils import counters
from torch._inductor import config, debug, graph, output_code
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

how = sys.argv[1]
torch.set_num_threads(1)
torch.manual_seed(0)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x):
        heads = (f(x).unflatten(2, (4, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        return self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width, inner):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), Attention(width)
        self.mlp = nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Net(nn.Module):
    def __init__(self, inners):
        super().__init__()
        self.stem, self.head = nn.Conv1d(8, 64, 3, padding=1), nn.Linear(64, 10)
        self.blocks = nn.ModuleList(Block(64, inner) for inner in inners)

    def forward(self, x):
        x = self.stem(x).transpose(1, 2)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if how == "checkpointed" else block(x)
        if how == "broken" and x.sum().item() > 1e9:  # the break
            x = x / 2
        return self.head(x.mean(1))


def loss_of(x, y):
    with torch.autocast("cpu", enabled=how == "autocast"):
        return functional.cross_entropy(net(x), y)


def provenance():
    """For each phase, each call's name and modules, in the order of the generated code."""
    config.trace.provenance_tracking_level, config.fx_graph_cache = 1, False
    found, generate = {}, graph.GraphLowering.codegen

    def module_of(node):
        stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
        path = next((path for path, _ in reversed(stack.values())), "")
        return "/".join(re.findall(r"\w+", path)[1:]).replace("self", "net")

    def codegen(self):
        debug._inductor_triton_kernel_to_post_grad_node_info.clear()
        result, nodes = generate(self), {node.name: node for node in self.graph.nodes}
        calls = debug._inductor_triton_kernel_to_post_grad_node_info.items()
        found["backward" if self.is_backward else "forward"] = [
            (name.rpartition(":")[0], sorted({module_of(nodes[n]) for n in names if n in nodes}))
            for name, names in calls
        ]
        return result

    graph.GraphLowering.codegen = codegen
    return found


def digests():
    """The cache key and the code of each graph that runs."""
    found, call = set(), output_code.CompiledFxGraph.__call__

    def noting(self, inputs):
        found.add((self._fx_graph_cache_key, self.cache_key))
        return call(self, inputs)

    output_code.CompiledFxGraph.__call__ = noting
    return found


net = Net((128, 128) if how == "blocks" else (128, 2048))
x, y = torch.randn(16, 8, 64), torch.randint(10, (16,))
told, keys = provenance() if sys.argv[2:] == ["provenance"] else None, digests()
if how == "blocks":
    for block in net.blocks:
        block.compile()
elif how in ("model", "broken"):
    net = torch.compile(net)
elif how != "plain":
    loss_of = torch.compile(loss_of)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for _ in range(24):
    optimizer.zero_grad()
    loss_of(x, y).backward()
    optimizer.step()

flops = None
if how == "plain":
    # The counter has no formula for the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        loss_of(x, y).backward()
    flops = counter.get_total_flops()
facts = {"weights": weights(net), "graphs": counters["stats"]["unique_graphs"], "flops": flops}
hits = counters["inductor"]["fxgraph_cache_hit"]
print(json.dumps({**facts, "keys": sorted(keys), "hits": hits, "provenance": told}))
