import { expect, test } from "vitest";
import CASES from "../../../tests/model/units.json";
import {
  bytes,
  change,
  duration,
  flops,
  instant,
  percent,
  plural,
  stepRange,
  terse,
} from "./units";

test.each([
  ["duration", duration],
  ["size", bytes],
  ["flops", flops],
  ["percent", percent],
] as const)("%s reads as on the server", (name, format) => {
  expect(CASES[name].map(([value]) => [value, format(value as number)])).toEqual(CASES[name]);
});

test.each([
  [0, 5, "0 s"],
  [90, 30, "1 min 30 s"],
  [7200, 3600, "2 h"],
  [0.6, 0.2, "0.6 s"],
  [0.0125, 0.0005, "12.5 ms"],
  [468.002104, 2e-6, "7 min 48.002104 s"],
  [59.9999, 0.01, "1 min"],
])("the time %f, to within %f, reads as %s", (seconds, precision, text) => {
  expect(instant(seconds, precision)).toBe(text);
});

test("ticks drop their trailing zeros", () => {
  expect([0.02, 0.1, 300, 7200].map((at) => terse(duration(at)))).toEqual([
    "20 ms",
    "100 ms",
    "5 min",
    "2 h",
  ]);
});

test("a change has a sign, unless it rounds to nothing", () => {
  expect([0.25, -0.031, -1e-5, 12].map(change)).toEqual(["+25%", "-3.1%", "0%", "+1,200%"]);
});

test("counts agree with their nouns", () => {
  expect([plural(1, "save"), plural(1200, "save")]).toEqual(["1 save", "1,200 saves"]);
  expect([stepRange(7, 7), stepRange(7, 1200)]).toEqual(["Step 7", "Steps 7–1,200"]);
});
