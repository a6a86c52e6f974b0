/** Draws time by layer: solid bars where steps were traced, and a pale area for the steps between. */

import { type Column, ceiling } from "../../lib/columns";
import type { Estimate } from "../../lib/estimate";
import { sum } from "../../lib/range";
import type { Frame } from "./frame";
import { type Drawing, drawOffScale } from "./Plot";

/** The area breaks where no step ran for this many pixels, unless all steps are that far apart. */
const BREAK = 14;
const PALE = 0.42;
const FAINT = 0.18;

export interface Stack extends Column {
  /** For each series, the mean over the column's steps. */
  us: number[];
  warmup: boolean;
}

export interface Strip extends Estimate {
  left: number;
  right: number;
}

/** Each strip reaches to the next. With one layer shown, the rest of a step is not drawn. */
export function toStrips(frame: Frame, estimates: Estimate[], whole: boolean): Strip[] {
  const { start, end } = frame.steps;
  const edges = estimates.map(({ bucket }) => [frame.x(start[bucket]), frame.x(end[bucket])]);
  const gaps = edges.map(([, right], i) => (edges[i + 1]?.[0] ?? right) - right);
  const widest = Math.max(BREAK, 3 * gaps.toSorted((a, b) => a - b)[gaps.length >> 1]);
  return estimates.map((estimate, i) => ({
    ...estimate,
    unexplainedUs: whole ? estimate.unexplainedUs : 0,
    left: Math.max(0, edges[i][0]),
    right: Math.min(frame.width, edges[i][1] + (gaps[i] <= widest ? gaps[i] : 0)),
  }));
}

interface Picture {
  stacks: Stack[];
  strips: Strip[];
  /** From and to, in pixels. */
  saves: number[][];
  /** The width of a bar. */
  width: number;
  colors: string[];
  muted: string;
}

export function drawStacks({ stacks, strips, saves, width, colors, muted }: Picture): Drawing {
  const steady = stacks.filter((stack) => !stack.warmup);
  const tallest = (all: { us: number[] }[]) =>
    all.length ? ceiling(all.map(({ us }) => sum(us) / 1e6)) : 0;
  const top = Math.max(tallest(steady.length ? steady : stacks), tallest(strips)) || 1;
  return {
    top,
    marks(ctx, y) {
      /** The height of the boundary below part `s`. */
      const edge = (us: number[], s: number) => y(Math.min(top, sum(us.slice(0, s)) / 1e6));
      // No step ran during a save, so the area leaves its band free.
      const outside = new Path2D();
      outside.rect(0, 0, ctx.canvas.width, y(0));
      for (const [left, right] of saves) outside.rect(left, 0, right - left, y(0));
      ctx.save();
      ctx.clip(outside, "evenodd");
      [...colors, muted].forEach((color, s) => {
        Object.assign(ctx, { fillStyle: color, globalAlpha: s < colors.length ? PALE : FAINT });
        ctx.beginPath();
        for (const { left, right, us, unexplainedUs } of strips) {
          const [upper, lower] = [s + 1, s].map((at) => edge([...us, unexplainedUs], at));
          if (right > left) ctx.rect(left, upper, right - left, lower - upper);
        }
        ctx.fill();
      });
      ctx.restore();
      for (const { x, us } of stacks) {
        colors.forEach((color, s) => {
          const [upper, lower] = [edge(us, s + 1), edge(us, s)];
          ctx.fillStyle = color;
          ctx.fillRect(Math.round(x - width / 2), upper, Math.round(width), lower - upper);
        });
        if (sum(us) / 1e6 <= top) continue;
        ctx.clearRect(Math.round(x - width / 2), 0, Math.round(width), 11);
        drawOffScale(ctx, x, muted);
      }
    },
  };
}
