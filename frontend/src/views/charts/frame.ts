/** What the two charts share, so that they line up: the axis and the stretch of it in sight. */

import type { StepSeries, TracedStep } from "../../api";
import { type Axis, PLAIN_AXIS, positions, type StepAxis, stepAxis } from "../../lib/axis";
import { length, middle, type Range } from "../../lib/range";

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

export const extent = (step: TracedStep): Range => [step.start, step.end];

export const centre = (frame: Frame, step: TracedStep) => frame.x(middle(extent(step)));
