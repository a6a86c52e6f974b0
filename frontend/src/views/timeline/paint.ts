/** Draws one frame of the timeline. */

import type { Place, SpanDetail } from "../../api";
import { type FoldedAxis, positions } from "../../lib/axis";
import { fitted } from "../../lib/names";
import { inkOn } from "../../lib/palette";
import { clamp, length, type Range } from "../../lib/range";
import { duration } from "../../lib/units";
import type { Theme } from "../../state/host";
import { ticks } from "./ruler";
import {
  type Counter,
  type Item,
  type Placed,
  ROW,
  RULER,
  rowTop,
  type Scene,
  type Track,
} from "./scene";

export interface Picture {
  scene: Scene;
  axis: FoldedAxis;
  range: Range;
  width: number;
  height: number;
  scrollTop: number;
  theme: Theme;
  selection: Range | null;
  hovered: Item | null;
  selected: SpanDetail | null;
}

type Context = CanvasRenderingContext2D;
/** From a position to a pixel. */
type ToX = (position: number) => number;

/** A span narrower than this has no room for a name. */
const LABEL_WIDTH = 26;
/** A letter's mean width. Measuring each name would cost more than the rest of a frame. */
const LETTER = 5.9;

export function paint(ctx: Context, picture: Picture): void {
  const { scene, axis, range, width, height, scrollTop, theme } = picture;
  const scale = width / length(range);
  const x: ToX = (position) => (position - range[0]) * scale;
  const inSight = ({ top, height: own }: Placed) =>
    top + own > scrollTop && top < scrollTop + height;
  const marks = ticks(axis, range, width);

  Object.assign(ctx, { font: theme.font, textBaseline: "middle", fillStyle: theme.surface });
  ctx.fillRect(0, 0, width, height);
  ctx.fillStyle = theme.line;
  for (const tick of marks) ctx.fillRect(Math.round(tick.x), 0, 1, height);

  ctx.save();
  ctx.translate(0, -scrollTop);
  ctx.fillStyle = theme.sunken;
  for (const heading of scene.headings) ctx.fillRect(0, heading.top, width, heading.height);
  for (const track of scene.tracks.filter(inSight)) paintTrack(ctx, track, scene.strings, x, width);
  for (const counter of scene.counters.filter(inSight)) paintCounter(ctx, counter, x, theme);
  paintFocus(ctx, picture, x);
  ctx.restore();

  ctx.fillStyle = theme.surface;
  ctx.fillRect(0, 0, width, RULER);
  paintFolds(ctx, picture, x);
  if (picture.selection) {
    const [left, right] = positions(axis, picture.selection).map((at) =>
      clamp(x(at), -2, width + 2),
    );
    ctx.fillStyle = theme.accent;
    ctx.fillRect(left, RULER - 4, Math.max(2, right - left), 3);
  }
  ctx.fillStyle = theme.line;
  ctx.fillRect(0, RULER - 1, width, 1);
  for (const tick of marks) {
    ctx.fillStyle = theme.line;
    ctx.fillRect(Math.round(tick.x), 4, 1, RULER - 4);
    ctx.fillStyle = theme.muted;
    const fits = tick.x + 4 + tick.label.length * LETTER < width;
    if (fits) ctx.fillText(tick.label, Math.round(tick.x) + 5, RULER / 2);
  }
}

function paintTrack(ctx: Context, track: Track, strings: string[], x: ToX, width: number): void {
  const { lane, from, to, color } = track;
  /** For each row, the pixels last filled. A span that lies within them would not show. */
  const filledFrom: number[] = [];
  const filledTo: number[] = [];
  const labelled: number[] = [];
  let fill = "";
  for (const i of track.order) {
    const start = x(from[i]);
    const end = x(to[i]);
    if (end < 0 || start > width) continue;
    const depth = lane.depth[i];
    const left = Math.max(0, Math.floor(start));
    const right = Math.max(left + 1, Math.min(width + 1, Math.round(end)));
    if (left >= filledFrom[depth] && right <= filledTo[depth] && !lane.match?.[i]) continue;
    filledFrom[depth] = left;
    filledTo[depth] = right;
    if (fill !== color[i]) {
      fill = color[i];
      ctx.fillStyle = fill;
    }
    const size = right - left;
    ctx.fillRect(left, rowTop(track, depth), size > 3 ? size - 1 : size, ROW - 1);
    if (size >= LABEL_WIDTH) labelled.push(i);
  }
  for (const i of labelled) {
    const left = Math.max(0, x(from[i])) + 4;
    const room = Math.min(width, x(to[i])) - left - 3;
    const more = lane.count[i] > 1 && lane.kind !== "steps" ? ` +${lane.count[i] - 1}` : "";
    ctx.fillStyle = inkOn(color[i]);
    ctx.globalAlpha =
      lane.match?.[i] === false && lane.kind !== "steps" && lane.kind !== "saves" ? 0.45 : 1;
    const name = fitted(strings[lane.name[i]], Math.floor(room / LETTER) - more.length);
    const text = name && name + more;
    ctx.fillText(text, left, rowTop(track, lane.depth[i]) + ROW / 2, room);
  }
  ctx.globalAlpha = 1;
}

function paintCounter(ctx: Context, counter: Counter, x: ToX, theme: Theme): void {
  const { at, bytes, peak } = counter;
  const floor = counter.top + counter.height - 2;
  const y = (i: number) => floor - (bytes[i] / (peak || 1)) * (counter.height - 6);
  const pixel = (i: number) => clamp(x(at[i]), -10, ctx.canvas.width + 10);
  ctx.beginPath();
  ctx.moveTo(pixel(0), floor);
  for (let i = 0; i < at.length; i++) {
    ctx.lineTo(pixel(i), y(i));
    ctx.lineTo(pixel(Math.min(i + 1, at.length - 1)), y(i));
  }
  ctx.lineTo(pixel(at.length - 1), floor);
  ctx.fillStyle = `${theme.steps}70`;
  ctx.fill();
}

function paintFolds(ctx: Context, { axis, width, height, theme }: Picture, x: ToX): void {
  for (const fold of axis.folds) {
    const [left, right] = positions(axis, fold).map((at) =>
      Math.round(clamp(x(at), -2, width + 2)),
    );
    if (right <= left) continue;
    ctx.fillStyle = `${theme.sunken}d0`;
    ctx.fillRect(left, RULER, right - left, height);
    if (right - left < 4) continue;
    ctx.fillStyle = theme.line;
    ctx.fillRect(left, RULER, 1, height);
    ctx.fillRect(right - 1, RULER, 1, height);
    if (right - left < 13) continue;
    ctx.save();
    ctx.translate((left + right) / 2, RULER + 50);
    ctx.rotate(Math.PI / 2);
    ctx.fillStyle = theme.muted;
    ctx.fillText(`${duration(length(fold))} folded`, 0, 0);
    ctx.restore();
  }
}

interface Box {
  left: number;
  right: number;
  top: number;
}

/** The outlines of the hovered and the selected span, and the arrows to and from the latter. */
function paintFocus(ctx: Context, picture: Picture, x: ToX): void {
  const { scene, axis, width, theme, hovered, selected } = picture;
  const pixel = (position: number) => clamp(x(position), -width, 2 * width);
  const outline = ({ left, right, top }: Box, lineWidth: number) => {
    Object.assign(ctx, { strokeStyle: theme.text, lineWidth });
    ctx.strokeRect(left - 0.5, top - 0.5, Math.max(right - left, 2), ROW);
  };
  const boxOf = (span: Place): Box | null => {
    const track = trackOf(scene, span);
    if (!track) return null;
    const [left, right] = positions(axis, [span.start, span.start + span.duration]).map(pixel);
    const depth = depthOf(track, span);
    return { left, right, top: Math.min(rowTop(track, depth), track.top + track.height - ROW) };
  };

  if (hovered) {
    const { track, i } = hovered;
    const top = rowTop(track, track.lane.depth[i]);
    outline({ left: pixel(track.from[i]), right: pixel(track.to[i]), top }, 1);
  }
  const box = selected && boxOf(selected);
  if (!box) return;
  outline(box, 2);
  for (const { span } of selected.inputs) paintArrow(ctx, span && boxOf(span), box, theme);
  // A reader without a kernel runs on the host, and may be over before this kernel has run.
  const readers = selected.consumers.filter(({ start }) => start >= selected.start);
  for (const span of readers) paintArrow(ctx, box, boxOf(span), theme);
  // A kernel may start before its launch has returned, so these arrows leave from the start.
  const startOf = (from: Box | null) => from && { ...from, right: from.left + 2 };
  paintArrow(ctx, startOf(selected.launch && boxOf(selected.launch)), box, theme);
  for (const span of selected.kernels) paintArrow(ctx, startOf(box), boxOf(span), theme);
}

/** A span's row in this answer. Overlapping spans are stacked anew for each view. */
export const depthOf = ({ lane }: Track, span: Place) =>
  lane.depth[lane.span.indexOf(span.id)] ?? span.depth;

export const trackOf = (scene: Scene, span: Place) =>
  scene.tracks.find(({ lane }) => lane.id === span.lane || lane.id === span.layer_lane);

function paintArrow(ctx: Context, source: Box | null, target: Box | null, theme: Theme): void {
  if (!source || !target) return;
  const [x0, y0] = [source.right - 2, source.top + ROW / 2];
  const [x1, y1] = [target.left + 2, target.top + ROW / 2];
  const bend = clamp(Math.abs(x1 - x0) / 2, 24, 120);
  // Within one row, an arrow rises so as not to strike through the names.
  const rise = y0 === y1 ? Math.min(ROW, Math.abs(x1 - x0) / 4) : 0;
  const curve = new Path2D(
    `M${x0} ${y0}C${x0 + bend} ${y0 - rise} ${x1 - bend} ${y1 - rise} ${x1 - 5} ${y1}`,
  );
  Object.assign(ctx, { strokeStyle: `${theme.surface}b0`, lineWidth: 3 });
  ctx.stroke(curve);
  Object.assign(ctx, { strokeStyle: theme.text, fillStyle: theme.text, lineWidth: 1.25 });
  ctx.stroke(curve);
  ctx.fill(new Path2D(`M${x1} ${y1}l-7 -3.5v7z`));
}
