/** The rows of a layer table as a tree, and the lines of it that show. */

import type { LayerTable, Row } from "../api";
import { containing } from "./names";
import { isLayer, type Phase } from "./palette";
import { sum } from "./range";

const FIGURES = [
  "op_us",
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
  "forward_wall_us",
  "backward_wall_us",
  "optimizer_wall_us",
] as const;

/** Its figures include those of its children. */
export interface TreeNode extends Row {
  key: string;
  label: string;
  /** Its own name; for an op, that of its row. */
  owner: string;
  /** A "part" is the sublayers of one class, inside another class. */
  role: "branch" | "row" | "part" | "op";
  children: TreeNode[];
  /** The filter matches only something inside it. */
  holdsMatch?: boolean;
}

export const phaseTime = (row: Row, phase: Phase, metric: "op" | "wall") =>
  row[metric === "op" ? (`${phase}_us` as const) : (`${phase}_wall_us` as const)];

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
  const held = parts.flatMap(({ peak_bytes }) => peak_bytes ?? []);
  return {
    peak_bytes: held.length ? sum(held) : null,
    parameters: counted.length ? sum(counted) : null,
    flops,
    flops_per_s: flops && forward_us ? (flops / forward_us) * 1e6 : null,
  };
}

function summed(branch: TreeNode): TreeNode {
  for (const figure of FIGURES) branch[figure] = sum(branch.children.map((child) => child[figure]));
  return { ...branch, ...sizes(branch.children, branch.forward_us) };
}

const OWN = "(its own ops)";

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
    // A scope with a single child would add a line and a click, but no information.
    if (!own && children.length === 1) {
      return { ...children[0], label: `${label}/${children[0].label}` };
    }
    const isEmpty =
      own &&
      !FIGURES.some((figure) => own[figure]) &&
      !own.parameters &&
      !own.flops &&
      !own.peak_bytes;
    if (own && !isEmpty) children.push({ ...leaf(own, OWN), type: null, output_shape: null });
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
    return summed(branch);
  });
}

/** A class includes its sublayers, so its time matches its layers' time in the tree. */
function withSublayers(name: string, own: Row | undefined, inner: Row[]): TreeNode {
  const part = (row: Row): TreeNode => ({
    ...leaf(row, row.name),
    ...{ key: `part:${name}:${row.name}`, role: "part" },
  });
  const children = [...inner.map(part), ...(own ? [leaf(own, OWN)] : [])];
  const branch = { ...leaf(inner[0], name), name, owner: name, key: `branch:${name}`, children };
  return summed({ ...branch, role: "branch" });
}

/** The rows as a tree. Layers are nested by their paths if `nested`. */
export function buildTree(table: Pick<LayerTable, "rows" | "sublayers">, nested: boolean) {
  const nests = (row: Row) => nested && isLayer(row.name);
  const flat = new Map(table.rows.filter((row) => !nests(row)).map((row) => [row.name, row]));
  const classes = Object.entries(table.sublayers).map(([name, inner]) =>
    withSublayers(name, flat.get(name), inner),
  );
  for (const { name } of classes) flat.delete(name);
  const leaves = [...flat.values()].map((row) => leaf(row, row.name));
  return [...nest(table.rows.filter(nests), ""), ...classes, ...leaves];
}

/**
 * The nodes whose name or class contains `filter`, the rows that have matching ops, and the nodes
 * around those. Every node keeps its full figures.
 */
export function pruned(nodes: TreeNode[], filter: string, withOps: Set<string>): TreeNode[] {
  const matches = containing(filter);
  return nodes.flatMap((node) => {
    if (matches(`${node.name}\n${node.type ?? ""}`)) return [node];
    const children = pruned(node.children, filter, withOps);
    const holdsMatch = children.length > 0 || (node.role === "row" && withOps.has(node.name));
    return holdsMatch ? [{ ...node, children, holdsMatch }] : [];
  });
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
