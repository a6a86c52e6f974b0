/** The ticks over the timeline. */

import { type FoldedAxis, tickStep, times, unfolded } from "../../lib/axis";
import { length, type Range } from "../../lib/range";
import { duration, instant, terse } from "../../lib/units";

/** The least distance between two ticks, in pixels. */
const SPACING = 110;
/** Ticks closer than this, in seconds, would have too many digits to read. */
const FINE = 0.001;

export interface Tick {
  x: number;
  label: string;
}

/** Round times. When zoomed far in, the first of each stretch is in full and the rest count from it. */
export function ticks(axis: FoldedAxis, range: Range, width: number): Tick[] {
  const scale = width / length(range);
  const step = tickStep(SPACING / scale);
  const found: Tick[] = [];
  for (const [from, to] of unfolded(times(axis, range), axis.folds)) {
    const first = Math.ceil(from / step - 1e-6);
    let base: number | null = null;
    // A stretch between two folds may be too short to hold a round time.
    const candidates = first * step > to ? [from] : [];
    for (let n = first; n * step <= to; n++) candidates.push(n * step);
    for (const time of candidates) {
      const x = (axis.position(time) - range[0]) * scale;
      if (x - (found.at(-1)?.x ?? -Infinity) < SPACING * 0.8) continue;
      const relative = base !== null && step < FINE ? time - base : null;
      found.push({ x, label: relative ? `+${terse(duration(relative))}` : instant(time, step) });
      base ??= time;
    }
  }
  return found;
}
