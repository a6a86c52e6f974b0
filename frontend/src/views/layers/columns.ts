/** The layer table's columns, and the order that each gives. */

import type { LayerTable, Row } from "../../api";
import { PHASES, type Phase } from "../../lib/palette";
import { isCompute, phaseTime, type TreeNode } from "../../lib/tree";
import { bytes, capitalized, count, flops, micros, tensor } from "../../lib/units";
import type { ViewState } from "../../state/link";

type Metric = ViewState["metric"];

export interface Column {
  sort: ViewState["sort"];
  label: string;
  explanation: string;
  value(row: Row): number;
  /** Called only for a value above 0. */
  format(value: number, row: Row): string;
  /** In pixels. */
  width?: number;
}

const phase = (sort: Phase, metric: Metric): Column => ({
  sort,
  label: capitalized(sort),
  explanation: `${capitalized(metric)} time in the ${sort} phase`,
  value: (row) => phaseTime(row, sort, metric),
  format: micros,
});

const HOST: Column = {
  sort: "host",
  label: "Host",
  explanation: "The host's time launching kernels. It is not part of the op time.",
  value: (row) => row.host_us,
  format: micros,
};

const PYTHON: Column = {
  sort: "python",
  label: "Python",
  explanation: "Python and dispatch: the part of an eager call in which no op runs",
  value: (row) => row.python_us,
  format: micros,
};

const SIZES: Column[] = [
  {
    sort: "parameters",
    label: "Parameters",
    explanation: "Trainable or not",
    value: (row) => row.parameters ?? 0,
    format: count,
    width: 80,
  },
  {
    sort: "flops",
    label: "Forward",
    explanation: "FLOPs of its matrix products and convolutions in a step's forward pass",
    value: (row) => row.flops ?? 0,
    format: flops,
    width: 82,
  },
  {
    sort: "rate",
    label: "Achieved",
    explanation: "Forward FLOPs divided by forward op time",
    value: (row) => row.flops_per_s ?? 0,
    format: (rate) => `${flops(rate)}/s`,
    width: 94,
  },
  {
    sort: "output",
    label: "Output",
    explanation: "The type and shape of its output; ? is a size that the model leaves open",
    value: (row) => row.output_shape?.reduce<number>((all, size) => all * (size ?? 1), 1) ?? 0,
    format: (_, row) => tensor(row.dtype, row.output_shape ?? []),
    width: 148,
  },
];

export const hasSizes = (table: LayerTable) => SIZES.some(({ value }) => table.rows.some(value));

const MEMORY: Column = {
  sort: "memory",
  label: "Memory",
  explanation: "Held at the step's peak, of all kinds",
  value: (row) => row.peak_bytes ?? 0,
  format: bytes,
};

const ALLOCATED: Column = {
  sort: "allocated",
  label: "Allocated",
  explanation: "The sum of a step's allocations. The peak is not known.",
  value: (row) => row.bytes,
  format: bytes,
};

export const timeOf = (row: Row, metric: Metric) => (metric === "op" ? row.op_us : row.wall_us);

/** Waiting and copying overlap the ops that compute, so they have a share of wall time only. */
export const hasShare = (row: Row, metric: Metric) => metric === "wall" || isCompute(row);

/** The columns after the name and the time. One that would be empty is left out. */
export function figureColumns(
  table: LayerTable,
  shown: ViewState["columns"],
  metric: Metric,
): Column[] {
  if (shown === "size" && hasSizes(table))
    return SIZES.filter(({ value }) => table.rows.some(value));
  const phases = [...PHASES.map((name) => phase(name, metric)), PYTHON].filter((column) =>
    table.rows.some(column.value),
  );
  const memory = [MEMORY, ALLOCATED].filter((column) => table.rows.some(column.value)).slice(0, 1);
  return [...phases, ...(table.has_device ? [HOST] : []), ...memory];
}

/** The sort in effect. If this table lacks the chosen column, it sorts by time. */
export function sortIn(columns: Column[], sort: ViewState["sort"], reverse: boolean) {
  const exists = sort === "name" || sort === "time" || columns.some((one) => one.sort === sort);
  return exists ? { sort, reverse } : { sort: "time" as const, reverse: false };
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
