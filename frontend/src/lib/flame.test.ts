import { expect, test } from "vitest";
import type { Flame } from "../api";
import { layOutFlame, trunkEnd } from "./flame";

function frame(name: string, seconds: number, ...children: Flame[]): Flame {
  return { name, place: "train.py:1", user: true, seconds, children };
}

const ROOT = frame("all", 8, frame("write", 2, frame("tiny", 0.02)), frame("fetch", 4));

const drawn = (zoom: string[]) =>
  layOutFlame(ROOT, zoom).map((box) => [box.frame.name, box.depth, box.left, box.width]);

test("frames are as wide as their time, the widest first", () => {
  expect(drawn([])).toEqual([
    ["all", 0, 0, 1],
    ["fetch", 1, 0, 0.5],
    ["write", 1, 0.5, 0.25],
  ]);
});

test("a zoomed frame fills the width, and shows what was too narrow", () => {
  expect(drawn(layOutFlame(ROOT, [])[2].path)).toEqual([
    ["all", 0, 0, 1],
    ["write", 1, 0, 1],
    ["tiny", 2, 0, 0.01],
  ]);
});

test("the graph starts at the last of the user's frames that all the time passes through", () => {
  const library = { ...frame("save", 8, ...ROOT.children), user: false };
  const end = trunkEnd(frame("all", 8, frame("main", 8, frame("on_epoch_end", 8, library))));
  expect([end.frame.name, end.callers]).toEqual(["on_epoch_end", 2]);
});
