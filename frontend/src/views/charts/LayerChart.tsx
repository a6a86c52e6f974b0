/** Step time over the run as a stack of layers; or, for the chosen layer, of its phases. */

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { LayerSeries } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { toColumns } from "../../lib/columns";
import { estimate } from "../../lib/estimate";
import { isLayer, isWithin, layerColor, mix, PHASES, type Phase, shade } from "../../lib/palette";
import { clamp, nearest, type Range, sum } from "../../lib/range";
import { micros, plural, stepRange } from "../../lib/units";
import { theme } from "../../state/host";
import { saveRange, toggleLayer, view } from "../../state/view";
import { Prose, Segmented, Swatch } from "../../ui/controls";
import { Failure } from "../../ui/Panel";
import { type Fact, Facts } from "../../ui/Tooltip";
import { centre, type Frame } from "./frame";
import { Plot } from "./Plot";
import { drawStacks, type Stack, toStrips } from "./stacks";

/** In pixels: the bounds of a bar's width, and how near the pointer must be. */
const BAR = { narrowest: 5, widest: 9, reach: 40 };
/** A series that is not a layer is left out of the legend below this share. */
const NEGLIGIBLE = 0.01;

/** Its children are the controls that both charts share. */
export function LayerChart(props: { frame: Frame | null; children: ComponentChildren }) {
  const { frame } = props;
  const { source } = useRun();
  const metric = view.metric.value;
  const layer = source.frozen ? null : view.layer.value;
  const { data, asked, error } = useAnswer("layer_series", { metric, layer });
  const shown = asked?.layer ?? null;
  return (
    <section class="layer-chart" aria-label="Time by layer">
      <header>
        <h2>{shown === null ? "Time by layer" : `Time in ${shown}`}</h2>
        <span class="muted">in a step</span>
        <span class="spacer" />
        {props.children}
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
      {data && frame ? (
        <Stacks frame={frame} data={data} layer={shown} />
      ) : (
        <div class="chart-pending" />
      )}
      {data?.note && (
        <p class="note">
          <Prose text={data.note} />
        </p>
      )}
    </section>
  );
}

function Stacks({ frame, data, layer }: { frame: Frame; data: LayerSeries; layer: string | null }) {
  const { overview, palette } = useRun();
  const { surface, muted } = theme.value;
  const chosen = view.layer.value;
  const colors = data.series.map(({ name }) => {
    if (layer !== null) return shade(palette, layerColor(palette, layer), name as Phase);
    const color = layerColor(palette, name);
    const related = chosen === null || isWithin(name, chosen) || isWithin(chosen, name);
    return related ? color : mix(color, surface, 0.8);
  });

  const { stacks, strips, drawing } = useMemo(() => {
    const xs = data.steps.map((step) => centre(frame, step)).map((x) => inSight(frame, x));
    const room = frame.width / xs.filter(Number.isFinite).length;
    const width = clamp(room * 0.7, BAR.narrowest, BAR.widest);
    const warmup = data.steps.map((step) => step.warmup);
    const stacks = toColumns(xs, warmup, width + 1).map(
      (column): Stack => ({
        ...column,
        x: Math.round(column.x),
        warmup: warmup[column.members[0]],
        us: data.series.map(
          ({ us }) => sum(column.members.map((i) => us[i])) / column.members.length,
        ),
      }),
    );
    // Where only traced steps have times, there is nothing to estimate from.
    const timed = overview.steps.basis !== "traced";
    const strips = toStrips(frame, timed ? estimate(data, frame.steps) : [], layer === null);
    const saves = overview.saves.map((save) => saveRange(save)?.map(frame.x) ?? [0, 0]);
    return { stacks, strips, drawing: drawStacks({ stacks, strips, saves, width, colors, muted }) };
  }, [frame, data, overview.saves, colors.join()]);
  const total = sum(data.series.map(({ us }) => sum(us)));
  const estimated = sum(strips.map(({ us }) => sum(us)));
  const isListed = (s: number) =>
    isLayer(data.series[s].name) || sum(data.series[s].us) > total * NEGLIGIBLE;

  const parts = (us: number[], mark = "") =>
    data.series
      .map(({ name }, s): Fact => {
        const label = (
          <>
            <Swatch color={colors[s]} /> {name}
          </>
        );
        return [label, us[s] > 0 && mark + micros(us[s])];
      })
      .reverse();

  function probe(x: number) {
    const centres = stacks.map((stack) => stack.x);
    const stack = stacks[nearest(centres, x)];
    const distance = stack ? Math.abs(stack.x - x) : Infinity;
    const strip = strips.find(({ left, right }) => left <= x && x <= right);
    if (strip && distance > BAR.widest) {
      const { start, end, first, last } = frame.steps;
      const { bucket: i, us, unexplainedUs } = strip;
      const rest: Fact = ["Not in any trace", unexplainedUs > 0 && `≈ ${micros(unexplainedUs)}`];
      const title = `${stepRange(first[i], last[i])}, estimated`;
      const range: Range = [start[i], end[i]];
      const tip = <Facts title={title} facts={[rest, ...parts(us, "≈ ")]} />;
      return { range, tip, isBucket: first[i] < last[i] };
    }
    if (distance > BAR.reach) return null;
    const steps = stack.members.map((i) => data.steps[i]);
    const [first, last] = [steps[0], steps[steps.length - 1]];
    const about = steps.length > 1 ? `, mean of ${plural(steps.length, "traced step")}` : "";
    const title = stepRange(first.number, last.number) + (first.warmup ? ", warm-up" : about);
    const range: Range = [first.start, last.end];
    const facts: Fact[] = [...parts(stack.us), ["Total", micros(sum(stack.us))]];
    return { range, tip: <Facts title={title} facts={facts} /> };
  }

  return (
    <>
      <Plot
        label="Time by layer"
        frame={frame}
        height={156}
        drawing={drawing}
        probe={probe}
        labelSaves
      />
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
        {stacks.some(({ us }) => sum(us) / 1e6 > drawing.top) && (
          <li>
            <span class="key key-off-scale key-muted" /> above the axis
          </li>
        )}
        {sum(strips.map((strip) => strip.unexplainedUs)) > estimated * NEGLIGIBLE && (
          <li>
            <span class="key key-unexplained" /> not in any trace
          </li>
        )}
        {strips.length > 0 && (
          <li class="legend-apart">
            <span class="key key-traced" /> traced <span class="key key-estimated" /> estimated from
            step times
          </li>
        )}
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
