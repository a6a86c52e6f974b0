import { expect, test } from "vitest";
import { bytes, change, duration, instant, percent, plural, stepRange, terse } from "./units";

test.each([
  [0, "0 s"],
  [8.5e-7, "850 ns"],
  [3.4e-4, "340 µs"],
  [0.0012, "1.2 ms"],
  [0.99996, "1.0 s"],
  [17.52, "17.5 s"],
  [59.97, "1 min 0 s"],
  [468, "7 min 48 s"],
  [3599.7, "1 h 0 min"],
  [7500, "2 h 5 min"],
  [-0.25, "−250 ms"],
])("%f seconds read as %s", (seconds, text) => {
  expect(duration(seconds)).toBe(text);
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

test("sizes are in powers of 1000", () => {
  expect([512, 1500, 999_999, 3e12].map(bytes)).toEqual(["512 B", "1.5 kB", "1.0 MB", "3.0 TB"]);
});

test("a small share never reads as none", () => {
  expect([0, 1e-6, 0.034, 0.54].map(percent)).toEqual(["0%", "<0.1%", "3.4%", "54%"]);
});

test("a change has a sign, unless it rounds to nothing", () => {
  expect([0.25, -0.031, -1e-5, 12].map(change)).toEqual(["+25%", "−3.1%", "0%", "+1,200%"]);
});

test("counts agree with their nouns", () => {
  expect([plural(1, "save"), plural(1200, "save")]).toEqual(["1 save", "1,200 saves"]);
  expect([stepRange(7, 7), stepRange(7, 1200)]).toEqual(["Step 7", "Steps 7–1,200"]);
});
