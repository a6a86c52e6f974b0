/** Sorts traced steps into the columns of a bar chart. */

export interface Column {
  /** Its centre, in pixels. */
  x: number;
  /** Indices of the steps that it stands for. */
  members: number[];
}

/**
 * Steps at the ascending pixels `xs` share a column if they lie within `pitch`, so columns never
 * overlap. Warm-up is far slower than the rest, so it shows only in a column of its own.
 */
export function toColumns(xs: number[], warmup: boolean[], pitch: number): Column[] {
  const columns: Column[] = [];
  xs.forEach((x, i) => {
    if (!Number.isFinite(x)) return;
    const last = columns.at(-1);
    if (last && x - last.x < pitch) last.members.push(i);
    else columns.push({ x, members: [i] });
  });
  return columns.map(({ x, members }) => {
    const steady = members.filter((i) => !warmup[i]);
    return { x, members: steady.length ? steady : members };
  });
}

/** The top of an axis that shows all `values`, unless a few outliers would flatten the rest. */
export function ceiling(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const usual = sorted[Math.ceil((sorted.length - 1) * 0.95)] ?? 0;
  return (sorted.findLast((value) => value <= 3 * usual) || sorted.at(-1) || 1) * 1.12;
}
