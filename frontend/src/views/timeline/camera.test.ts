import { beforeEach, expect, test } from "vitest";
import { foldedAxis, PLAIN_AXIS } from "../../lib/axis";
import { select, view } from "../../state/view";
import { coverage, makeCamera } from "./camera";
import { ticks } from "./ruler";

beforeEach(() => select(null));

test("a zoom stays while the run grows, and the whole run grows with it", () => {
  makeCamera(PLAIN_AXIS, 100).zoom(0.1, 0.5);
  const grown = makeCamera(PLAIN_AXIS, 200);
  expect(grown.range.value).toEqual([45, 55]);
  grown.zoom(100, 0.5);
  expect(view.viewport.value).toBeNull();
  expect(makeCamera(PLAIN_AXIS, 300).range.value).toEqual([0, 300]);
});

test("a small pan needs no new answer", () => {
  const asked = coverage(PLAIN_AXIS, [50, 60], 1000);
  expect(coverage(PLAIN_AXIS, [50.1, 60.1], 1000)).toEqual(asked);
  expect(asked.from).toBeLessThan(50);
  expect(asked.to).toBeGreaterThan(60.1);
});

test("far in, ticks count from the first", () => {
  const labels = ticks(PLAIN_AXIS, [468.0001, 468.0007], 500).map((tick) => tick.label);
  expect(labels).toEqual(["7 min 48.0002 s", "+200 µs", "+400 µs"]);
});

test("no tick falls into a fold", () => {
  const axis = foldedAxis([[100, 103]], 1000);
  const labels = ticks(axis, [0, axis.position(1000)], 500).map((tick) => tick.label);
  expect(labels).toEqual(["1 min 40 s", "1 min 41 s", "1 min 42 s", "1 min 43 s"]);
});
