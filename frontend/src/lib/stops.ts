/** The traced steps that Next and Previous go through. */

import type { TracedStep } from "../api";
import { isSameTime, length, middle, overlaps, type Range } from "./range";

/** A step that takes this share of the view is the one being looked at. */
const FILLS = 0.9;

export const extent = ({ start, end }: TracedStep): Range => [start, end];

const centre = (step: TracedStep) => middle(extent(step));

/** In time order. The ranks' traces of one step are one stop, and so are traces with one middle. */
export function stopsOf(traced: TracedStep[]): TracedStep[] {
  const widen = (stop: TracedStep, { start, end }: TracedStep) =>
    Object.assign(stop, { start: Math.min(stop.start, start), end: Math.max(stop.end, end) });
  const steps: TracedStep[] = [];
  const latest = new Map<string, TracedStep>();
  for (const step of traced.toSorted((a, b) => a.start - b.start)) {
    const key = `${step.kind} ${step.number}`;
    const same = latest.get(key);
    if (same && overlaps(extent(same), extent(step))) widen(same, step);
    else latest.set(key, steps[steps.push({ ...step }) - 1]);
  }
  const stops: TracedStep[] = [];
  for (const step of steps.sort((a, b) => centre(a) - centre(b))) {
    const last = stops.at(-1);
    if (last && isSameTime(centre(last), centre(step))) widen(last, step);
    else stops.push(step);
  }
  return stops;
}

/** The stop that `shown` is centred on, lies within, or is filled by. */
export function stopAt(stops: TracedStep[], shown: Range | null): TracedStep | undefined {
  if (!shown) return undefined;
  const at = middle(shown);
  const isLarge = (stop: TracedStep) => length(extent(stop)) >= length(shown) * FILLS;
  return (
    stops.find((stop) => isSameTime(centre(stop), at)) ??
    stops.find((stop) => stop.start <= at && at <= stop.end && isLarge(stop))
  );
}

/** From one stop, its neighbour; from a wider view, the first stop in it. Wraps around. */
export function nextStop(stops: TracedStep[], shown: Range | null, backwards: boolean) {
  const ahead = backwards ? stops.toReversed() : stops;
  const current = stopAt(stops, shown);
  const isInOrBeyond = (stop: TracedStep) =>
    !shown || (backwards ? centre(stop) < shown[1] : centre(stop) > shown[0]);
  return (current ? ahead[ahead.indexOf(current) + 1] : ahead.find(isInOrBeyond)) ?? ahead.at(0);
}
