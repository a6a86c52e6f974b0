import { expect, test } from "vitest";
import { ceiling, toColumns } from "./columns";

test("steps that would overlap share a column, which leaves warm-up out", () => {
  expect(toColumns([0, 2, 4, 50, Number.NaN], [true, false, false, true, false], 10)).toEqual([
    { x: 0, members: [1, 2] },
    { x: 50, members: [3] },
  ]);
});

test("one outlier does not flatten a chart, but a slowdown shows in full", () => {
  const steady = Array.from({ length: 50 }, () => 1);
  expect(ceiling([...steady, 100])).toBeLessThan(2);
  expect(ceiling(steady.map((_, i) => i + 1))).toBeGreaterThan(50);
  expect(ceiling([])).toBeGreaterThan(0);
});
