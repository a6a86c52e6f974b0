/** The layer table's columns, and the order that each gives. */

import type { LayerTable, Row } from "../../api";
import { isCompute, opTime, type TreeNode } from "../../lib/tree";
import { bytes, micros } from "../../lib/units";
import type { ViewState } from "../../state/link";

type Metric = ViewState["metric"];

export interface Column {
  sort: ViewState["sort"];
  label: string;
  explanation: string;
  value(row: Row): number;
  format(value: number): string;
}

const phase = (sort: "forward" | "backward" | "optimizer", label: string): Column => ({
  sort,
  label,
  explanation: `Op time in the ${sort} phase`,
  value: (row) => (isCompute(row) ? row[`${sort}_us`] : 0),
  format: micros,
});

const HOST: Column = {
  sort: "host",
  label: "Host",
  explanation: "The host's time launching kernels. It is not part of the op time.",
  value: (row) => row.host_us,
  format: micros,
};

const MEMORY: Column = {
  sort: "memory",
  label: "Memory",
  explanation: "Allocated in a step",
  value: (row) => row.bytes,
  format: bytes,
};

export const timeOf = (row: Row, metric: Metric) => (metric === "op" ? opTime(row) : row.wall_us);

/** Waiting and copying overlap the ops that compute, so they have a share of wall time only. */
export const hasShare = (row: Row, metric: Metric) => metric === "wall" || isCompute(row);

/** The columns after the name and the time. One that would be empty is left out. */
export function figureColumns(table: LayerTable): Column[] {
  const phases = [
    phase("forward", "Forward"),
    phase("backward", "Backward"),
    phase("optimizer", "Optimizer"),
  ].filter((column) => table.rows.some(column.value));
  return [...phases, ...(table.has_device ? [HOST] : []), ...(table.has_memory ? [MEMORY] : [])];
}

const NAMES = new Intl.Collator("en", { numeric: true });

/** Names ascend and figures descend, unless reversed. Rows without a share stay last. */
export function order(columns: Column[], state: Pick<ViewState, "sort" | "reverse" | "metric">) {
  const { sort, reverse, metric } = state;
  const value = columns.find((c) => c.sort === sort)?.value ?? ((row: Row) => timeOf(row, metric));
  return (a: TreeNode, b: TreeNode) => {
    const apart = Number(hasShare(b, metric)) - Number(hasShare(a, metric));
    const by = sort === "name" ? NAMES.compare(a.label, b.label) : value(b) - value(a);
    return apart || (reverse ? -by : by);
  };
}
