import { expect, test } from "vitest";
import { confined, lastAtMost, nearest, zoomed } from "./range";

test("a zoom keeps the point under the pointer in place", () => {
  expect(zoomed([0, 100], 0.5, 0.2, 1)).toEqual([10, 60]);
});

test("a zoom stops at the shortest stretch", () => {
  expect(zoomed([0, 4], 0.01, 0.5, 2)).toEqual([1, 3]);
});

test("a pan stops at the bounds without zooming", () => {
  expect(confined([95, 105], [0, 100])).toEqual([90, 100]);
  expect(confined([-50, 500], [0, 100])).toEqual([0, 100]);
});

test("searches cope with both ends and with no values", () => {
  expect([0, 1, 4, 99].map((at) => lastAtMost([1, 3, 9], at))).toEqual([-1, 0, 1, 2]);
  expect([0, 4, 7, 99].map((at) => nearest([1, 3, 9], at))).toEqual([0, 1, 2, 2]);
  expect(nearest([], 1)).toBe(-1);
});
