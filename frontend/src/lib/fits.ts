/** Which fit or epoch a selection is. */

import type { Range } from "./range";

/** A link keeps nanoseconds, and no more. */
const PRECISION = 1e-8;

export function selected<T extends { start: number; end: number }>(
  stretches: T[],
  selection: Range | null,
): T | undefined {
  const same = (a: number, b: number) => Math.abs(a - b) < PRECISION;
  return selection
    ? stretches.find(({ start, end }) => same(start, selection[0]) && same(end, selection[1]))
    : undefined;
}
