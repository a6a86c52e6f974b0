import { expect, test } from "vitest";
import type { LayerSeries, StepSeries } from "../api";
import { estimate } from "./estimate";

const traced = (number: number, start: number, model = 1) => {
  return { number, kind: "train", start, end: start + 0.01, warmup: false, count: 1, model };
};

const LAYERS: LayerSeries = {
  steps: [traced(10, 1), traced(30, 3), traced(90, 9, 2)],
  series: [
    { name: "conv", us: [8000, 4000, 0] },
    { name: "dense", us: [2000, 6000, 10_000] },
  ],
  note: null,
};

function at(start: number, seconds: number, model = 1, warmup = false) {
  const steps = { start: [start], mean_s: [seconds], model: [model], warmup: [warmup] };
  return estimate(LAYERS, steps as StepSeries).map(({ us, unexplainedUs }) =>
    [...us, unexplainedUs].map(Math.round),
  );
}

test("a step between two traces is divided as they are, and scaled to its own duration", () => {
  expect(at(2, 0.01)).toEqual([[6000, 4000, 0]]);
  expect(at(2, 0.005)).toEqual([[3000, 2000, 0]]);
});

test("steps before the first trace and after the last take the nearest of their own model", () => {
  expect(at(0, 0.01)).toEqual([[8000, 2000, 0]]);
  expect(at(8, 0.01)).toEqual([[4000, 6000, 0]]);
  expect(at(4, 0.01, 2)).toEqual([[0, 10_000, 0]]);
});

test("a stall is not blamed on the layers", () => {
  expect(at(1, 1)).toEqual([[12_000, 3000, 985_000]]);
});

test("a first step, and a model that was never traced, have no estimate", () => {
  expect(at(0, 5, 1, true)).toEqual([]);
  expect(at(20, 0.01, 3)).toEqual([]);
});
