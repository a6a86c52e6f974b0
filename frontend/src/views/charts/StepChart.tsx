/** Step time as a line with its spread, traced steps as dots, and the process's memory. */

import { useMemo } from "preact/hooks";
import type { StepSeries, TracedStep } from "../../api";
import { useRun } from "../../data/hooks";
import { ceiling } from "../../lib/columns";
import { largest, length, nearest, type Range } from "../../lib/range";
import { extent, stopsOf } from "../../lib/stops";
import { bytes, capitalized, count, duration, instant, stepRange } from "../../lib/units";
import { type Theme, theme } from "../../state/host";
import { type Fact, Facts } from "../../ui/Tooltip";
import { centre, drawnAt, type Frame } from "./frame";
import { type Drawing, drawOffScale, Plot } from "./Plot";

/** How near the pointer must be to a dot, and to the line, in pixels. */
const REACH = { dot: 5, line: 30 };
/** The line breaks where no step ran for this many pixels, unless steps are that sparse. */
const BREAK = 14;

function middles(frame: Frame): number[] {
  const { start, end, warmup } = frame.steps;
  return start.map((from, i) => drawnAt(frame, from, end[i], warmup[i]));
}

/** Whether enough time passes between steps to deserve a line. */
function hasGaps({ period_s, mean_s }: StepSeries): boolean {
  const apart = period_s.filter((period, i) => period !== null && period > 1.15 * mean_s[i]);
  return apart.length > mean_s.length / 3;
}

const perStep = (step: TracedStep) => length(extent(step)) / step.count;

export function StepChart({ frame, labelSaves }: { frame: Frame; labelSaves: boolean }) {
  const { kind, basis } = useRun().overview.steps;
  const colors = theme.value;
  const { steps } = frame;
  const traced = useMemo(
    () => stopsOf(steps.traced).filter((step) => step.kind === kind),
    [steps, kind],
  );
  const drawing = useMemo(() => draw(frame, traced, colors), [frame, traced, colors]);

  const firstStep = steps.mean_s[steps.warmup.indexOf(true)];

  const slowest = largest([
    ...steps.max_s.filter((_, i) => !steps.warmup[i]),
    ...traced.filter((step) => !step.warmup).map(perStep),
  ]);

  function probe(x: number) {
    const dots = traced.map((step) => centre(frame, step));
    const dot = nearest(dots, x);
    if (dot >= 0 && Math.abs(dots[dot] - x) <= REACH.dot) {
      return { range: extent(traced[dot]), tip: <TracedTip step={traced[dot]} /> };
    }
    const i = nearest(middles(frame).map(frame.x), x);
    const range: Range = [steps.start[i], steps.end[i]];
    const near = x > frame.x(range[0]) - REACH.line && x < frame.x(range[1]) + REACH.line;
    if (i < 0 || !near || length(range) <= 0) return null;
    const tip = <BucketTip steps={steps} i={i} estimated={basis === "estimated"} />;
    return { range, tip, isBucket: steps.first[i] < steps.last[i] };
  }

  return (
    <>
      <Plot
        label="Step time"
        frame={frame}
        height={140}
        drawing={drawing}
        probe={probe}
        labelSaves={labelSaves}
      />
      <ul class="legend chart-legend">
        <li>
          <span class="key key-line" /> step time
        </li>
        {firstStep > drawing.top && (
          <li>
            <span class="key key-off-scale" /> first step: {duration(firstStep)}
          </li>
        )}
        {slowest > drawing.top && (
          <li>
            <span class="key key-off-scale" /> steps above the axis, up to {duration(slowest)}
          </li>
        )}
        {hasGaps(steps) && (
          <li>
            <span class="key key-period" /> with the time between steps
          </li>
        )}
        {traced.length > 0 && (
          <li>
            <span class="key key-dot" /> traced step
            {steps.traced.length < steps.traced_total &&
              ` (${count(steps.traced.length)} of ${count(steps.traced_total)}; zoom in for all)`}
          </li>
        )}
        {memoriesOf(steps).map(({ key, label }) => (
          <li key={key}>
            <span class={`key key-${key}`} /> {label} (right axis)
          </li>
        ))}
      </ul>
    </>
  );
}

const memoriesOf = (steps: Frame["steps"]) =>
  [
    { ...steps.memory, key: "memory", label: "process memory", dash: [2, 3] },
    { ...steps.workers_memory, key: "workers", label: "workers' memory", dash: [1, 6] },
    { ...steps.device_memory, key: "device", label: "peak device memory", dash: [] },
  ].filter((line) => line.time.length > 1);

function draw(frame: Frame, traced: TracedStep[], colors: Theme): Drawing {
  const { steps, axis } = frame;
  const times = middles(frame);
  const showPeriod = hasGaps(steps);
  const allWarm = steps.warmup.every(Boolean);
  const steady = times.map((_, i) => i).filter((i) => allWarm || !steps.warmup[i]);
  const line = ceiling(steady.map((i) => (showPeriod && steps.period_s[i]) || steps.mean_s[i]));
  const dots = traced.filter((step) => !step.warmup).map((step) => perStep(step));
  const tallest = dots.length ? ceiling(dots) : 0;
  const top = steady.length ? Math.max(line, Math.min(tallest, 2 * line)) : tallest || 1;

  const gaps = steady.map(
    (i, n) => n && frame.x(steps.start[i]) - frame.x(steps.end[steady[n - 1]]),
  );
  const pause = Math.max(BREAK, 3 * gaps.toSorted((a, b) => a - b)[Math.ceil(gaps.length / 2)]);
  const xs: number[] = [];
  const rows: (number | null)[] = [];
  steady.forEach((i, n) => {
    if (gaps[n] > pause) {
      xs.push(axis.position((steps.end[steady[n - 1]] + steps.start[i]) / 2));
      rows.push(null);
    }
    xs.push(axis.position(times[i]));
    rows.push(i);
  });
  const column = (values: (number | null)[]) => rows.map((i) => (i === null ? null : values[i]));
  const lone = rows.filter(
    (_, n) => (rows[n - 1] ?? null) === null && (rows[n + 1] ?? null) === null,
  );
  const memories = memoriesOf(steps);
  const topBytes = memories.length ? largest(memories.flatMap((line) => line.bytes)) * 1.06 : 0;
  const noPoints = { points: { show: false } };

  return {
    top,
    topBytes,
    data: [xs, ...[steps.max_s, steps.min_s, steps.period_s, steps.mean_s].map(column)],
    series: [
      { ...noPoints, width: 0, stroke: "transparent" },
      { ...noPoints, width: 0, stroke: "transparent" },
      { ...noPoints, show: showPeriod, stroke: colors.python, width: 1.25 },
      { ...noPoints, stroke: colors.steps, width: 1.5 },
    ],
    bands: [{ series: [1, 2], fill: `${colors.steps}30` }],
    marks(ctx, y) {
      for (const memory of topBytes ? memories : []) {
        ctx.beginPath();
        memory.time.forEach((time, i) => {
          if (frame.x(time) >= 0) ctx.lineTo(frame.x(time), y((top * memory.bytes[i]) / topBytes));
        });
        Object.assign(ctx, { strokeStyle: colors.muted, lineWidth: 1 });
        ctx.setLineDash(memory.dash);
        ctx.stroke();
        ctx.setLineDash([]);
      }
      const mark = (x: number, seconds: number, radius: number, fill: string) => {
        if (seconds > top) return drawOffScale(ctx, x, colors.steps);
        Object.assign(ctx, { fillStyle: fill, strokeStyle: colors.steps, lineWidth: 1.5 });
        ctx.beginPath();
        ctx.arc(x, y(seconds), radius, 0, 2 * Math.PI);
        ctx.fill();
        ctx.stroke();
      };
      times.forEach((time, i) => {
        if (steps.max_s[i] > top) drawOffScale(ctx, frame.x(time), colors.steps);
        else if (steps.warmup[i] || lone.includes(i)) {
          mark(frame.x(time), steps.mean_s[i], 1.25, colors.steps);
        }
      });
      const radius = traced.length > frame.width / 8 ? 1.5 : 3;
      for (const step of traced) mark(centre(frame, step), perStep(step), radius, colors.surface);
    },
  };
}

function TracedTip({ step }: { step: TracedStep }) {
  return (
    <Facts
      title={`${capitalized(step.kind)} step ${count(step.number)}, traced`}
      facts={[
        ["Duration", duration(perStep(step))],
        ["Steps in the call", step.count > 1 && count(step.count)],
        ["At", instant(step.start, 0.01)],
        ["Note", step.warmup ? "warm-up" : "tracing slows a step"],
      ]}
    />
  );
}

function BucketTip({ steps, i, estimated }: { steps: StepSeries; i: number; estimated: boolean }) {
  const spread = steps.min_s[i] < steps.max_s[i];
  const period = steps.period_s[i];
  const memories = memoriesOf(steps).map(
    (line): Fact => [capitalized(line.label), bytes(line.bytes[nearest(line.time, steps.end[i])])],
  );
  return (
    <Facts
      title={stepRange(steps.first[i], steps.last[i])}
      facts={[
        [steps.first[i] < steps.last[i] ? "Mean" : "Duration", duration(steps.mean_s[i])],
        ["Range", spread && `${duration(steps.min_s[i])} to ${duration(steps.max_s[i])}`],
        ["Start to start", period !== null && duration(period)],
        ...memories,
        ["At", instant(steps.start[i], 0.01)],
        ["Note", steps.warmup[i] ? "warm-up" : estimated && "estimated"],
      ]}
    />
  );
}
