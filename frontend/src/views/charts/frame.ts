/** What the two charts share, so that they line up: the axis and the stretch of it in sight. */

import type { Overview, StepSeries, TracedStep } from "../../api";
import { type Axis, PLAIN_AXIS, positions, type StepAxis, stepAxis } from "../../lib/axis";
import { length, type Range } from "../../lib/range";

/** The room for the vertical axes' labels, in pixels. */
export const MARGIN = { left: 62, right: 62 };

export interface Frame {
  steps: StepSeries;
  axis: Axis;
  /** The same axis, if it counts steps. */
  counting: StepAxis | null;
  /** The positions in sight. */
  range: Range;
  /** Of the plotting area, in pixels. */
  width: number;
  /** Pixels from the area's left edge. */
  x(time: number): number;
  time(x: number): number;
}

export function makeFrame(steps: StepSeries, shown: Range, byStep: boolean, width: number): Frame {
  const counting = byStep && steps.start.length ? stepAxis(steps) : null;
  const axis = counting ?? PLAIN_AXIS;
  const [from, to] = positions(axis, shown);
  const range: Range = [from, to > from ? to : from + 1];
  const scale = width / length(range);
  return {
    steps,
    axis,
    counting,
    range,
    width,
    x: (time) => (axis.position(time) - from) * scale,
    time: (x) => axis.time(from + x / scale),
  };
}

/** Where the charts begin. Start-up can be half of a short run, and has nothing for them to draw. */
export function afterStartUp(steps: StepSeries, overview: Overview): number {
  const { saves, duration_s: end } = overview;
  const { kind } = overview.steps;
  const firsts = [
    steps.warmup[0] ? steps.end[0] : steps.start[0],
    steps.traced.find((step) => step.kind === kind && !step.warmup)?.start,
    saves.find((save) => save.start !== null)?.start,
  ].filter((time) => typeof time === "number");
  const first = Math.min(end, ...firsts);
  const drawn = beforeLongTail(steps, overview, first) - first;
  return drawn > 0 ? Math.max(0, first - 0.02 * drawn) : 0;
}

/** Where they end. After a hang, the steps would be squeezed into a corner. */
export function beforeLongTail(steps: StepSeries, overview: Overview, start: number): number {
  const { busy, duration_s: end } = overview;
  const last = Math.max(steps.end.at(-1) ?? end, busy.at(-1)?.[1] ?? 0);
  const drawn = last - start;
  return drawn > 0 && end - last > drawn ? last + 0.02 * drawn : end;
}

/** When a step is drawn: at its middle; a long warm-up at its end, where a time axis begins. */
export const drawnAt = (frame: Frame, start: number, end: number, warmup: boolean) =>
  warmup && frame.x(start) < 0 ? end : (start + end) / 2;

export const centre = (frame: Frame, { start, end, warmup }: TracedStep) =>
  frame.x(drawnAt(frame, start, end, warmup));
