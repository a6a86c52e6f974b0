import { expect, test } from "vitest";
import { holdsView, readLink, type ViewState, writeLink } from "./link";

const INITIAL = readLink("");

test("a view comes back from its link", () => {
  const state: ViewState = {
    ...INITIAL,
    run: "a/b & c=d #100% <é>",
    selection: [0, 12.5],
    viewport: [86400.000001234, 86400.000002],
    metric: "wall",
    fold: true,
    save: 0,
  };
  expect(readLink(writeLink("#steptime", state))).toEqual(state);
});

test("a link holds only what was changed, and keeps TensorBoard's own keys", () => {
  const hash = writeLink("#steptime&regexInput=x&p.steptime.fold=true", { ...INITIAL, run: "a" });
  expect(hash).toBe("#steptime&regexInput=x&p.steptime.run=a");
  expect([holdsView(hash), holdsView("#steptime&regexInput=x")]).toEqual([true, false]);
});

test.each(["selection=9~1", "selection=x", "zoom=0~Infinity", "metric=cpu", "span=-1", "run=%E0%"])(
  "a garbled %s is ignored",
  (item) => {
    expect(readLink(`#steptime&p.steptime.${item}`)).toEqual(INITIAL);
  },
);
