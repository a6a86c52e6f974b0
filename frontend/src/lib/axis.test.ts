import { describe, expect, test } from "vitest";
import { foldedAxis, PLAIN_AXIS, positions, stepAxis, unfolded } from "./axis";
import { length, type Range } from "./range";

describe("a folded axis", () => {
  const busy: Range[] = [
    [10, 11],
    [500, 502],
  ];
  const axis = foldedAxis(busy, 1000);

  test("keeps the busy stretches at their length, and gives them most of the room", () => {
    expect(length(positions(axis, busy[0]))).toBeCloseTo(1);
    expect(length(positions(axis, busy[1]))).toBeCloseTo(2);
    expect(length(positions(axis, [0, 1000]))).toBeLessThan(3.3);
  });

  test("folds what lies before, between and after them", () => {
    expect(axis.folds).toEqual([
      [0, 10],
      [11, 500],
      [502, 1000],
    ]);
    expect(unfolded([10.5, 700], axis.folds)).toEqual([
      [10.5, 11],
      [500, 502],
    ]);
  });

  test.each([-1, 0, 5, 10.5, 300, 501, 1000, 1200])("maps %f there and back", (time) => {
    expect(axis.time(axis.position(time))).toBeCloseTo(time, 8);
  });

  test("does not stretch a gap that is shorter than a fold", () => {
    const tight: Range[] = [
      [0, 1],
      [1.001, 2],
    ];
    expect(foldedAxis(tight, 2).folds).toEqual([]);
  });

  test("is plain without anything busy", () => {
    expect(foldedAxis([], 10)).toBe(PLAIN_AXIS);
  });
});

describe("a step axis", () => {
  test("gives each step one unit, and a pause none", () => {
    const axis = stepAxis({ start: [5, 100], end: [15, 120], first: [0, 10], last: [9, 19] });
    expect([5.5, 50, 101].map(axis.position)).toEqual([0, 9.5, 10]);
    expect(positions(axis, [0, 500])).toEqual([-0.5, 19.5]);
    expect(axis.time(10)).toBe(101);
  });

  test("goes on where a restart repeats steps, and labels them as they were numbered", () => {
    const axis = stepAxis({ start: [0, 20], end: [10, 30], first: [0, 5], last: [9, 14] });
    expect(axis.position(20.5)).toBe(10);
    expect([9, 10, 19].map(axis.number)).toEqual([9, 5, 14]);
  });
});
