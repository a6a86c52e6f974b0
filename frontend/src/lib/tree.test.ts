import { expect, test } from "vitest";
import type { Row } from "../api";
import { buildTree, opNodes, pruned, type TreeNode, visibleLines } from "./tree";

function row(name: string, forward_us: number, type: string | null = null): Row {
  const times = { op_us: forward_us, forward_us };
  const none = { backward_us: 0, optimizer_us: 0, wall_us: 0, host_us: 0, inferred_us: 0 };
  const counts = { bytes: 0, peak_bytes: null, executions: 1, kernels: 0, python_us: 0 };
  const walls = { forward_wall_us: 0, backward_wall_us: 0, optimizer_wall_us: 0 };
  const sizes = { parameters: 10, flops: 100, flops_per_s: null, output_shape: null, dtype: null };
  return { name, kind: "layer", type, ...times, ...none, ...counts, ...sizes, ...walls };
}

const ROWS = [
  row("net/encoder/dense", 5, "Dense"),
  row("net/encoder/conv", 20, "Conv2D"),
  row("net/encoder", 1),
  row("net/head/logits", 30, "Dense"),
  row("(copies to/from the device)", 2),
];

const treeOf = (rows: Row[], nested: boolean, filter: string, withOps: string[] = []) =>
  pruned(buildTree({ rows, sublayers: {} }, nested), filter, new Set(withOps));

function outline(tree: TreeNode[], isOpen = (node: TreeNode) => node.role === "branch") {
  const lines = visibleLines(tree, {
    compare: (a, b) => b.op_us - a.op_us,
    isOpen,
    ops: (node) => opNodes(node, [row(`gradients/${node.name}/MatMul`, 4)]),
  });
  return lines.map(({ node, level }) => `${"  ".repeat(level)}${node.label} ${node.op_us}`);
}

test("parents add up their children, and keep their own ops in a line of their own", () => {
  expect(outline(treeOf(ROWS, true, ""))).toEqual([
    "net 56",
    "  head/logits 30",
    "  encoder 26",
    "    conv 20",
    "    dense 5",
    "    (its own ops) 1",
    "(copies to/from the device) 2",
  ]);
});

test("a parent's FLOPs are the sum of its children's, unless some are not known", () => {
  const rows = [row("net/a", 1), row("net/b", 3)];
  const [known] = treeOf(rows, true, "");
  expect([known.parameters, known.flops, known.flops_per_s]).toEqual([20, 200, 5e7]);
  const [partly] = treeOf([rows[0], { ...rows[1], flops: null }], true, "");
  expect([partly.parameters, partly.flops, partly.flops_per_s]).toEqual([20, null, null]);
});

test("a closed branch hides what is in it", () => {
  const lines = outline(treeOf(ROWS, true, ""), () => false);
  expect(lines).toEqual(["net 56", "(copies to/from the device) 2"]);
});

test("a filter matches names and classes, and changes no figure", () => {
  expect(outline(treeOf(ROWS, true, "DENSE"))).toEqual([
    "net 56",
    "  head/logits 30",
    "  encoder 26",
    "    dense 5",
  ]);
});

test("an open row shows its ops without repeating its path", () => {
  const lines = outline(treeOf(ROWS, true, "conv"), () => true);
  expect(lines).toEqual(["net 56", "  encoder 26", "    conv 20", "      MatMul 4"]);
});

test("op types are not paths", () => {
  expect(outline(treeOf([row("a/b", 1), row("a/c", 2)], false, ""))).toEqual(["a/c 2", "a/b 1"]);
});

test("a layer that matches by its class keeps its sublayers", () => {
  const rows = [row("attention", 5, "MultiHeadAttention"), row("attention/query", 6, "Einsum")];
  expect(outline(treeOf(rows, true, "multihead"))[0]).toBe("attention 11");
});

test("a row stays if one of its ops matches", () => {
  expect(outline(treeOf(ROWS, true, "Relu", ["net/head/logits"]))).toEqual([
    "net 56",
    "  head/logits 30",
  ]);
});

test("a class includes its sublayers", () => {
  const rows = [row("Attention", 5), row("Dense", 9)];
  const tree = buildTree({ rows, sublayers: { Attention: [row("Dense", 6)] } }, false);
  expect(outline(tree)).toEqual(["Attention 11", "  Dense 6", "  (its own ops) 5", "Dense 9"]);
});
