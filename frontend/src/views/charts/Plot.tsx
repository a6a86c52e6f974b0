/** One chart: uPlot draws its axes and lines, its owner the marks, and `Overlay` takes the input. */

import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { SaveRow } from "../../api";
import { useRun } from "../../data/hooks";
import { TIME_STEPS } from "../../lib/axis";
import { mix } from "../../lib/palette";
import { bytes, count, duration, instant, terse } from "../../lib/units";
import { type Theme, theme } from "../../state/host";
import { saveRange } from "../../state/view";
import { saveDuration } from "../saves/describe";
import { type Frame, MARGIN } from "./frame";
import { Overlay, type Probe } from "./Overlay";

const TOP = 14;
const BOTTOM = 22;
const WHOLE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((n) => [1, 2, 5].map((d) => d * 10 ** n));

/** Draws in pixels from the plotting area's top left corner. `y` places a duration. */
export type Marks = (ctx: CanvasRenderingContext2D, y: (seconds: number) => number) => void;

export interface Drawing {
  /** The duration at the top of the left axis. */
  top: number;
  /** The size at the top of the right axis, if there is one. */
  topBytes?: number;
  data?: uPlot.AlignedData;
  series?: uPlot.Series[];
  bands?: uPlot.Band[];
  marks: Marks;
}

interface PlotProps {
  label: string;
  frame: Frame;
  height: number;
  /** The chart is drawn again whenever this is a new object. */
  drawing: Drawing;
  labelSaves: boolean;
  probe: Probe;
}

export function Plot({ label, frame, height, drawing, labelSaves, probe }: PlotProps) {
  const { saves } = useRun().overview;
  const holder = useRef<HTMLDivElement>(null);
  const colors = theme.value;

  useLayoutEffect(() => {
    if (!holder.current) return;
    const areaHeight = height - TOP - BOTTOM;
    const inArea = (draw: (ctx: CanvasRenderingContext2D) => void) => (plot: uPlot) => {
      const { ctx, bbox } = plot;
      ctx.save();
      ctx.translate(bbox.left, bbox.top);
      ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
      ctx.beginPath();
      ctx.rect(-6, -TOP, frame.width + 12, areaHeight + TOP + 6);
      ctx.clip();
      Object.assign(ctx, { font: colors.font, textAlign: "left", textBaseline: "alphabetic" });
      ctx.setLineDash([]);
      draw(ctx);
      ctx.restore();
    };
    const options: uPlot.Options = {
      width: frame.width + MARGIN.left + MARGIN.right,
      height,
      padding: [TOP, drawing.topBytes ? 0 : MARGIN.right, 0, 0],
      cursor: { show: false },
      legend: { show: false },
      scales: {
        x: { time: false, range: () => [...frame.range] },
        y: { range: () => [0, drawing.top] },
        bytes: { from: "y", range: () => [0, drawing.topBytes || 1] },
      },
      axes: axes(frame, colors, Boolean(drawing.topBytes)),
      series: [{}, ...(drawing.series ?? [{}])],
      bands: drawing.bands,
      hooks: {
        drawAxes: [
          inArea((ctx) => {
            drawSaves(ctx, frame, saves, areaHeight, colors, labelSaves);
            drawRestarts(ctx, frame, areaHeight, colors);
          }),
        ],
        draw: [
          inArea((ctx) =>
            drawing.marks(ctx, (seconds) => areaHeight * (1 - seconds / drawing.top)),
          ),
        ],
      },
    };
    const plot = new uPlot(
      options,
      drawing.data ?? [[...frame.range], [null, null]],
      holder.current,
    );
    return () => plot.destroy();
  }, [frame, height, drawing, saves, colors, labelSaves]);

  return (
    <div class="plot" style={{ height: `${height}px` }}>
      <div ref={holder} />
      <Overlay
        label={label}
        frame={frame}
        probe={probe}
        inset={`${TOP}px ${MARGIN.right}px ${BOTTOM}px ${MARGIN.left}px`}
      />
    </div>
  );
}

function axes({ counting }: Frame, colors: Theme, withBytes: boolean): uPlot.Axis[] {
  const look = { stroke: colors.muted, font: colors.font, ticks: { show: false }, gap: 6 };
  const noGrid = { show: false };
  const along: uPlot.Axis = {
    ...look,
    size: BOTTOM,
    gap: 3,
    space: 90,
    grid: noGrid,
    ticks: { stroke: colors.line, width: 1, size: 4 },
    incrs: counting ? WHOLE_NUMBERS : TIME_STEPS,
    values: (_plot, ticks, _axis, _space, step) =>
      ticks.map((at) => (counting ? count(Math.round(counting.number(at))) : instant(at, step))),
  };
  const left: uPlot.Axis = {
    ...look,
    size: MARGIN.left,
    space: 26,
    grid: { stroke: colors.line, width: 1 },
    incrs: TIME_STEPS,
    values: (_plot, ticks) => ticks.map((at) => (at ? terse(duration(at)) : "0")),
  };
  const right: uPlot.Axis = {
    ...look,
    scale: "bytes",
    side: 1,
    size: MARGIN.right,
    space: 26,
    grid: noGrid,
    values: (_plot, ticks) => ticks.map((at) => (at ? terse(bytes(at)) : "")),
  };
  return withBytes ? [along, left, right] : [along, left];
}

function drawSaves(
  ctx: CanvasRenderingContext2D,
  frame: Frame,
  saves: SaveRow[],
  height: number,
  colors: Theme,
  labelled: boolean,
): void {
  let labelEnd = -Infinity;
  for (const save of saves) {
    const range = saveRange(save);
    if (!range || frame.x(range[1]) < 0 || frame.x(range[0]) > frame.width) continue;
    const left = Math.max(0, frame.x(range[0]));
    const width = Math.max(2, Math.min(frame.width, frame.x(range[1])) - left);
    ctx.fillStyle = colors.saves;
    ctx.globalAlpha = width > 8 ? 0.13 : 0.3;
    ctx.fillRect(left, 0, width, height);
    ctx.globalAlpha = 1;
    ctx.fillRect(left, 0, width, 2);

    const known = save.duration_s === null ? "" : ` ${saveDuration(save)}`;
    const text = `${save.state === "running" ? `${save.kind} in progress` : save.kind}${known}`;
    const textWidth = ctx.measureText(text).width;
    const textLeft = Math.max(0, Math.min(left + (width - textWidth) / 2, frame.width - textWidth));
    if (labelled && textLeft > labelEnd + 12) {
      ctx.fillStyle = mix(colors.saves, colors.text, 0.25);
      ctx.fillText(text, textLeft, -4);
      labelEnd = textLeft + textWidth;
    }
  }
}

function drawRestarts(ctx: CanvasRenderingContext2D, frame: Frame, height: number, colors: Theme) {
  ctx.fillStyle = colors.muted;
  frame.steps.restarts.forEach((time, i) => {
    const x = Math.round(frame.x(time));
    for (let y = 0; y < height; y += 6) ctx.fillRect(x, y, 1, 3);
    ctx.fillText(`restart ${i + 1}`, x + 4, height - 5);
  });
}

/** Marks a value that lies above the axis. */
export function drawOffScale(ctx: CanvasRenderingContext2D, x: number, color: string): void {
  ctx.fillStyle = color;
  ctx.fill(new Path2D(`M${x} 1l4.5 8h-9z`));
}
