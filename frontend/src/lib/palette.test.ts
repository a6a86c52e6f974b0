import { expect, test } from "vitest";
import { assignHues, inkOn, layerColor, NO_LAYER } from "./palette";

test("each heavy layer has a hue of its own, shared by what lies in it", () => {
  const palette = assignHues([..."abcdefgh"]);
  expect(new Set(palette.values()).size).toBe(8);
  expect(layerColor(palette, "a/dense")).toBe(palette.get("a"));
  expect([...palette.values()]).not.toContain(layerColor(palette, "a_1"));
  expect(layerColor(palette, "(no layer)")).toBe(NO_LAYER);
});

test("layers keep their hue when a live run reorders them", () => {
  const before = assignHues(["a", "b", "c"]);
  const after = assignHues(["d", "c", "a"], before);
  expect([after.get("a"), after.get("c")]).toEqual([before.get("a"), before.get("c")]);
  expect(new Set(after.values()).size).toBe(3);
});

test("names are dark on light spans and light on dark ones", () => {
  expect(["#ffa90e", "#832db6"].map(inkOn)).toEqual(["#111111", "#ffffff"]);
});
