/** The rows of a layer table as a tree, and the lines of it that show. */

import type { Row } from "../api";
import { isLayer } from "./palette";
import { sum } from "./range";

const FIGURES = [
  "forward_us",
  "backward_us",
  "optimizer_us",
  "wall_us",
  "host_us",
  "inferred_us",
  "bytes",
  "executions",
  "kernels",
  "python_us",
] as const;

/** Its figures include those of its children. */
export interface TreeNode extends Row {
  key: string;
  label: string;
  /** Its own name; for an op, that of its row. */
  owner: string;
  role: "branch" | "row" | "op";
  children: TreeNode[];
}

export const opTime = (row: Row) => row.forward_us + row.backward_us + row.optimizer_us;

export const isCompute = (row: Row) => row.kind === "layer" || row.kind === "compute";

function leaf(row: Row, label: string): TreeNode {
  return { ...row, key: `row:${row.name}`, label, owner: row.name, role: "row", children: [] };
}

export function opNodes(parent: TreeNode, ops: Row[]): TreeNode[] {
  const prefix = `${parent.name}/`;
  return ops.map((op, i) => {
    const at = op.name.lastIndexOf(prefix);
    const label = op.name.slice(at < 0 ? 0 : at + prefix.length) || op.name;
    return { ...leaf(op, label), key: `op:${parent.key}:${i}`, owner: parent.name, role: "op" };
  });
}

/** A sum of FLOPs is known only if all its terms are. */
function sizes(parts: Row[], forward_us: number) {
  const counted = parts.flatMap(({ parameters }) => parameters ?? []);
  const known = parts.flatMap(({ flops }) => flops ?? []);
  const flops = known.length === parts.length ? sum(known) : null;
  return {
    parameters: counted.length ? sum(counted) : null,
    flops,
    flops_per_s: flops && forward_us ? (flops / forward_us) * 1e6 : null,
  };
}

/** The nodes for `rows`, whose names all begin with `prefix`. */
function nest(rows: Row[], prefix: string): TreeNode[] {
  const groups = new Map<string, Row[]>();
  for (const row of rows) {
    const head = row.name.slice(prefix.length).split("/", 1)[0];
    const group = groups.get(head);
    if (group) group.push(row);
    else groups.set(head, [row]);
  }
  return [...groups].map(([label, group]) => {
    const name = prefix + label;
    const own = group.find((row) => row.name === name);
    const inner = group.filter((row) => row.name !== name);
    const children = nest(inner, `${name}/`);
    if (own && children.length === 0) return leaf(own, label);
    // A scope that holds only one thing would cost a line and a click, and tell nothing.
    if (!own && children.length === 1) {
      return { ...children[0], label: `${label}/${children[0].label}` };
    }
    const isEmpty = own && !FIGURES.some((figure) => own[figure]) && !own.parameters && !own.flops;
    if (own && !isEmpty)
      children.push({ ...leaf(own, "(its own ops)"), type: null, output_shape: null });
    const branch: TreeNode = {
      ...group[0],
      key: `branch:${name}`,
      name,
      label,
      owner: name,
      type: own?.type ?? null,
      output_shape: own?.output_shape ?? null,
      dtype: own?.dtype ?? null,
      role: "branch",
      children,
    };
    for (const figure of FIGURES) {
      branch[figure] = children.reduce((total, child) => total + child[figure], 0);
    }
    return { ...branch, ...sizes(children, branch.forward_us) };
  });
}

/** The rows whose name or type holds `filter`, with layers nested by path if `nested`. */
export function buildTree(rows: Row[], nested: boolean, filter: string): TreeNode[] {
  const needle = filter.trim().toLowerCase();
  const kept = rows.filter((row) =>
    `${row.name}\n${row.type ?? ""}`.toLowerCase().includes(needle),
  );
  const nests = (row: Row) => nested && isLayer(row.name);
  const flat = kept.filter((row) => !nests(row)).map((row) => leaf(row, row.name));
  return [...nest(kept.filter(nests), ""), ...flat];
}

export interface Line {
  node: TreeNode;
  level: number;
  open: boolean;
}

export interface Outline {
  compare(a: TreeNode, b: TreeNode): number;
  isOpen(node: TreeNode): boolean;
  /** The ops of an open row, as far as they are known. */
  ops(node: TreeNode): TreeNode[];
}

export function visibleLines(nodes: TreeNode[], outline: Outline, level = 0): Line[] {
  return nodes.toSorted(outline.compare).flatMap((node) => {
    const line = { node, level, open: node.role !== "op" && outline.isOpen(node) };
    if (!line.open) return [line];
    const inside = node.role === "branch" ? node.children : outline.ops(node);
    return [line, ...visibleLines(inside, outline, level + 1)];
  });
}
