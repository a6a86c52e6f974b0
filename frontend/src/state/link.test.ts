import { expect, test } from "vitest";
import { holdsView, readLink, rebased, type ViewState, writeLink } from "./link";

const INITIAL = readLink("");

test("a view comes back from its link", () => {
  const state: ViewState = {
    ...INITIAL,
    run: "a/b & c=d #100% <é>",
    selection: [0, 12.5],
    viewport: [86400.000001234, 86400.000002],
    metric: "wall",
    fold: true,
    save: { id: 0, start: null, name: "" },
    span: { id: 7, start: 1.5, name: "a~b/MatMul" },
    op: { op: "aten::mm", row: "a~b/fc", by: "layer" },
    origin: 1700000000.123456,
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

test("a link from an earlier release keeps its span and save", () => {
  const { span, save } = readLink("#steptime&p.steptime.span=12&p.steptime.save=3");
  expect([span?.id, save?.id]).toEqual([12, 3]);
});

test("times move with the start of the run", () => {
  const span = { id: 7, start: 2, name: "op" };
  const moved = rebased({ ...INITIAL, origin: 100, selection: [1, 3], span }, 90);
  expect(moved).toMatchObject({ origin: 90, selection: [11, 13], span: { start: 12 }, zoom: null });
});
