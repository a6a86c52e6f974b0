import { expect, test } from "vitest";
import { padded, type Range } from "./range";
import { extent, nextStop, stopsOf } from "./stops";

const step = (number: number, start: number, end: number, kind = "train") => ({
  ...{ number, kind, start, end },
  ...{ warmup: false, count: 1, model: 0 },
});

test("the ranks' traces of a step are one stop, and a step that is run again is another", () => {
  const traced = [step(5, 1, 2), step(5, 1.8, 2.1), step(6, 2, 3), step(5, 9, 10)];
  expect(stopsOf(traced).map(extent)).toEqual([
    [1, 2.1],
    [2, 3],
    [9, 10],
  ]);
});

test("short steps beside and inside a long one, and one of no length, are all reached", () => {
  const traced = [step(0, 0.99, 1), step(1, 1, 100), step(2, 60, 61, "eval"), step(3, 100, 100)];
  const stops = stopsOf(traced);
  for (const backwards of [false, true]) {
    let shown: Range | null = null;
    const seen = [...stops, null].map(() => {
      const stop = nextStop(stops, shown, backwards);
      shown = stop ? padded(extent(stop), 0.02) : null;
      return stop?.number;
    });
    expect(seen).toEqual(backwards ? [3, 2, 1, 0, 3] : [0, 1, 2, 3, 0]);
  }
});

test("from an op it goes to the next step, and from a wide view to the first one in it", () => {
  const stops = stopsOf([0, 1, 2, 3].map((n) => step(n, 10 * n, 10 * n + 1)));
  const from = (shown: Range) => [false, true].map((back) => nextStop(stops, shown, back)?.number);
  expect(from([10.1, 10.2])).toEqual([2, 0]);
  expect(from([5, 27])).toEqual([1, 2]);
});
