/** Time by layer in the steps that were not traced, from their real durations. */

import type { LayerSeries, StepSeries } from "../api";
import { clamp, lastAtMost, sum } from "./range";

/** A step this many times longer than the traced ones did work that their traces lack. */
const FURTHEST = 1.5;

export interface Estimate {
  /** An index into the step series. */
  bucket: number;
  /** For each series. */
  us: number[];
  /** The part of the step that no trace accounts for. */
  unexplainedUs: number;
}

/** Some steps that were traced in a row, as their mean. */
interface Moment {
  time: number;
  stepUs: number;
  us: number[];
}

function moments({ steps, series }: LayerSeries, model: number): Moment[] {
  const own = steps.map((_, i) => i).filter((i) => steps[i].model === model);
  const steady = own.filter((i) => !steps[i].warmup);
  const groups: number[][] = [];
  for (const i of steady.length ? steady : own) {
    const before = steps[groups.at(-1)?.at(-1) ?? -1];
    // Each rank has its own trace of a step.
    const follows = before && [0, before.count].includes(steps[i].number - before.number);
    if (follows) groups.at(-1)?.push(i);
    else groups.push([i]);
  }
  return groups.map((group) => {
    const mean = (value: (i: number) => number) => sum(group.map(value)) / group.length;
    return {
      time: mean((i) => steps[i].start),
      stepUs: mean((i) => ((steps[i].end - steps[i].start) * 1e6) / steps[i].count),
      us: series.map(({ us }) => mean((i) => us[i])),
    };
  });
}

/**
 * Each bucket of steps is divided as the traces before and after it are, but only by traces of its
 * own model. A first step, which compiles, has no estimate.
 */
export function estimate(traced: LayerSeries, steps: StepSeries): Estimate[] {
  const byModel = new Map([...new Set(steps.model)].map((one) => [one, moments(traced, one)]));
  const times = new Map([...byModel].map(([one, all]) => [one, all.map(({ time }) => time)]));
  return steps.start.flatMap((time, bucket) => {
    const known = byModel.get(steps.model[bucket]) ?? [];
    if (steps.warmup[bucket] || known.length === 0) return [];
    const at = lastAtMost(times.get(steps.model[bucket]) ?? [], time);
    const [before, after] = [at, at + 1].map((i) => known[clamp(i, 0, known.length - 1)]);
    const along = before === after ? 0 : (time - before.time) / (after.time - before.time);
    const between = (from: number, to: number) => from + (to - from) * along;
    const tracedUs = between(before.stepUs, after.stepUs);
    const realUs = steps.mean_s[bucket] * 1e6;
    const explainedUs = Math.min(realUs, FURTHEST * tracedUs);
    const scale = tracedUs > 0 ? explainedUs / tracedUs : 0;
    const us = before.us.map((value, s) => between(value, after.us[s]) * scale);
    return [{ bucket, us, unexplainedUs: realUs - explainedUs }];
  });
}
