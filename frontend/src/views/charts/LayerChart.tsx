/** Each traced step's time as a stack of layers; or, for the chosen layer, of its phases. */

import { useMemo } from "preact/hooks";
import type { LayerSeries } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { type Column, ceiling, toColumns } from "../../lib/columns";
import { isLayer, isWithin, layerColor, mix, PHASES, type Phase, shade } from "../../lib/palette";
import { clamp, nearest, type Range, sum } from "../../lib/range";
import { micros, plural, stepRange } from "../../lib/units";
import { theme } from "../../state/host";
import { saveRange, toggleLayer, view } from "../../state/view";
import { Segmented, Swatch } from "../../ui/controls";
import { Failure } from "../../ui/Panel";
import { type Fact, Facts } from "../../ui/Tooltip";
import { centre, type Frame } from "./frame";
import { type Drawing, drawOffScale, Plot } from "./Plot";

/** In pixels: the bounds of a bar's width, and how near the pointer must be. */
const BAR = { narrowest: 5, widest: 14, reach: 40 };
/** What is no layer and has a smaller share than this is in the tooltip, but not in the legend. */
const NEGLIGIBLE = 0.01;

export function LayerChart({ frame }: { frame: Frame }) {
  const { source } = useRun();
  const metric = view.metric.value;
  const layer = source.frozen ? null : view.layer.value;
  const { data, asked, error } = useAnswer("layer_series", { metric, layer });
  const shown = asked?.layer ?? null;
  return (
    <section class="layer-chart" aria-label="Time by layer">
      <header>
        <h2 class="clipped">{shown === null ? "Time by layer" : `Time in ${shown}`}</h2>
        <span class="muted">in each traced step</span>
        <span class="spacer" />
        <Segmented
          label="Measure"
          value={view.metric}
          options={[
            ["op", "Op time", "The sum of the ops' durations. In parallel it can exceed the step."],
            [
              "wall",
              "Wall time",
              "Each instant split among the ops in it. It adds up to the step.",
            ],
          ]}
        />
      </header>
      <Failure error={error} />
      {data ? (
        <Stacks frame={frame} data={data} layer={shown} />
      ) : (
        <div class="layer-chart-pending" />
      )}
    </section>
  );
}

interface Stack extends Column {
  /** For each series, the mean over the column's steps. */
  us: number[];
  warmup: boolean;
}

function Stacks({ frame, data, layer }: { frame: Frame; data: LayerSeries; layer: string | null }) {
  const { overview, palette } = useRun();
  const { surface, muted } = theme.value;
  const chosen = view.layer.value;
  const colors = data.series.map(({ name }) => {
    if (layer !== null) return shade(layerColor(palette, layer), name as Phase);
    const color = layerColor(palette, name);
    const related = chosen === null || isWithin(name, chosen) || isWithin(chosen, name);
    return related ? color : mix(color, surface, 0.8);
  });

  const { stacks, drawing } = useMemo(() => {
    const xs = data.steps.map((step) => centre(frame, step)).map((x) => inSight(frame, x));
    const room = frame.width / xs.filter(Number.isFinite).length;
    const width = clamp(room * 0.7, BAR.narrowest, BAR.widest);
    const warmup = data.steps.map((step) => step.warmup);
    const stacks = toColumns(xs, warmup, width + 1).map((column) => ({
      ...column,
      x: Math.round(column.x),
      warmup: warmup[column.members[0]],
      us: data.series.map(
        ({ us }) => sum(column.members.map((i) => us[i])) / column.members.length,
      ),
    }));
    const pauses = overview.saves
      .map((save) => saveRange(save)?.map(frame.x) ?? [0, 0])
      .filter(([left, right]) => right - left > BAR.widest);
    return { stacks, drawing: draw(stacks, pauses, width, colors, muted) };
  }, [frame, data, overview.saves, colors.join()]);
  const total = sum(data.series.map(({ us }) => sum(us)));
  const isListed = (s: number) =>
    isLayer(data.series[s].name) || sum(data.series[s].us) > total * NEGLIGIBLE;

  function probe(x: number) {
    const centres = stacks.map((stack) => stack.x);
    const stack = stacks[nearest(centres, x)];
    if (!stack || Math.abs(stack.x - x) > BAR.reach) return null;
    const steps = stack.members.map((i) => data.steps[i]);
    const [first, last] = [steps[0], steps[steps.length - 1]];
    const parts = data.series.map(({ name }, s): Fact => {
      const label = (
        <>
          <Swatch color={colors[s]} /> {name}
        </>
      );
      return [label, stack.us[s] > 0 && micros(stack.us[s])];
    });
    const about = steps.length > 1 ? `, mean of ${plural(steps.length, "traced step")}` : "";
    const title = stepRange(first.number, last.number) + (first.warmup ? ", warm-up" : about);
    const range: Range = [first.start, last.end];
    const facts: Fact[] = [...parts.reverse(), ["Total", micros(sum(stack.us))]];
    return { range, tip: <Facts title={title} facts={facts} /> };
  }

  return (
    <>
      <Plot label="Time by layer" frame={frame} height={132} drawing={drawing} probe={probe} />
      <ul class="legend chart-legend">
        {data.series.map(({ name }, s) => (
          <li key={name} hidden={!isListed(s)}>
            {isLayer(name) && !(layer !== null && PHASES.includes(name as Phase)) ? (
              <button
                type="button"
                aria-pressed={name === chosen}
                onClick={() => toggleLayer(name)}
              >
                <Swatch color={colors[s]} /> {name}
              </button>
            ) : (
              <>
                <Swatch color={colors[s]} /> {name}
              </>
            )}
          </li>
        ))}
        {layer !== null && (
          <li>
            <button type="button" class="link" onClick={() => toggleLayer(layer)}>
              Show all layers
            </button>
          </li>
        )}
      </ul>
    </>
  );
}

const inSight = (frame: Frame, x: number) => (x >= 0 && x <= frame.width ? x : Number.NaN);

/** Bars for what was measured, and faint ribbons between them to lead the eye. */
function draw(
  stacks: Stack[],
  pauses: number[][],
  width: number,
  colors: string[],
  ink: string,
): Drawing {
  const steady = stacks.filter((stack) => !stack.warmup);
  const top = ceiling((steady.length ? steady : stacks).map((stack) => sum(stack.us) / 1e6));
  return {
    top,
    marks(ctx, y) {
      /** The height of the boundary below series `s`. */
      const edge = (stack: Stack, s: number) => y(Math.min(top, sum(stack.us.slice(0, s)) / 1e6));
      // No step ran during a save, so the ribbons leave the saves out.
      const outside = new Path2D();
      outside.rect(0, 0, ctx.canvas.width, y(0));
      for (const [left, right] of pauses) outside.rect(left, 0, right - left, y(0));
      ctx.save();
      ctx.clip(outside, "evenodd");
      ctx.globalAlpha = 0.2;
      colors.forEach((color, s) => {
        ctx.fillStyle = color;
        ctx.beginPath();
        for (const stack of steady) ctx.lineTo(stack.x, edge(stack, s + 1));
        for (const stack of steady.toReversed()) ctx.lineTo(stack.x, edge(stack, s));
        ctx.fill();
      });
      ctx.restore();
      for (const stack of stacks) {
        colors.forEach((color, s) => {
          const [upper, lower] = [edge(stack, s + 1), edge(stack, s)];
          ctx.fillStyle = color;
          ctx.fillRect(Math.round(stack.x - width / 2), upper, Math.round(width), lower - upper);
        });
        if (sum(stack.us) / 1e6 <= top) continue;
        ctx.translate(0, -11);
        drawOffScale(ctx, stack.x, ink);
        ctx.translate(0, 11);
      }
    },
  };
}
