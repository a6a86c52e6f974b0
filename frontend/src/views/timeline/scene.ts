/**
 * The server's answer, made ready to draw: each lane has its place, and each span its positions and
 * colour. It is built once for an answer, so that a frame only scales and fills.
 */

import type { Lane, Timeline } from "../../api";
import type { Axis } from "../../lib/axis";
import { layerColor, mix, type Palette, PHASES, shade } from "../../lib/palette";
import { largest } from "../../lib/range";
import type { Theme } from "../../state/host";

/** Heights, in pixels. */
export const RULER = 24;
export const ROW = 18;
export const HEADING = 22;
export const COUNTER = 40;
const LANE_GAP = 4;

export interface Placed {
  label: string;
  top: number;
  height: number;
}

export interface Track extends Placed {
  lane: Lane;
  from: Float64Array;
  to: Float64Array;
  color: string[];
}

export interface Counter extends Placed {
  at: number[];
  bytes: number[];
  peak: number;
}

export interface Scene {
  headings: Placed[];
  tracks: Track[];
  counters: Counter[];
  strings: string[];
  height: number;
}

/** A span, or a block of them. */
export interface Item {
  track: Track;
  i: number;
}

export interface Look {
  palette: Palette;
  theme: Theme;
}

function colorsOf(lane: Lane, strings: string[], { palette, theme }: Look): string[] {
  const ofLane = {
    steps: theme.steps,
    saves: theme.saves,
    stages: theme.input,
    other: null,
    ops: null,
  }[lane.kind];
  const known = new Map<number, string>();
  return lane.start.map((_, i) => {
    const faded = lane.match?.[i] === false && lane.kind !== "steps" && lane.kind !== "saves";
    const key = lane.layer[i] * 8 + lane.phase[i] * 2 + Number(faded);
    let color = known.get(key);
    if (!color) {
      const path = strings[lane.layer[i]] ?? null;
      const base = path === null && ofLane ? ofLane : layerColor(palette, path);
      color = shade(base, PHASES[lane.phase[i] - 1] ?? null);
      if (faded) color = mix(color, theme.surface, 0.82);
      known.set(key, color);
    }
    return color;
  });
}

export function buildScene(timeline: Timeline, axis: Axis, look: Look): Scene {
  const { strings } = timeline;
  const scene: Scene = { headings: [], tracks: [], counters: [], strings, height: RULER };
  const place = (label: string, height: number): Placed => {
    scene.height += height;
    return { label, top: scene.height - height, height };
  };
  const addLanes = (lanes: Lane[]) => {
    for (const lane of lanes) {
      if (lane.group !== scene.headings.at(-1)?.label)
        scene.headings.push(place(lane.group, HEADING));
      scene.tracks.push({
        ...place(lane.label, (largest(lane.depth) + 1) * ROW + LANE_GAP),
        lane,
        from: Float64Array.from(lane.start, (start) => axis.position(start)),
        to: Float64Array.from(lane.start, (start, i) => axis.position(start + lane.duration[i])),
        color: colorsOf(lane, strings, look),
      });
    }
  };
  addLanes(timeline.lanes);
  const counters = timeline.counters.filter((counter) => counter.time.length > 0);
  if (counters.length) scene.headings.push(place("Memory", HEADING));
  for (const { name, time, bytes } of counters) {
    const at = time.map(axis.position);
    scene.counters.push({ ...place(name, COUNTER), at, bytes, peak: largest(bytes) });
  }
  return scene;
}

export const rowTop = (track: Track, depth: number) => track.top + LANE_GAP / 2 + depth * ROW;

export const placedAt = <T extends Placed>(all: T[], y: number) =>
  all.find(({ top, height }) => y >= top && y < top + height);

/** The item of a row that is nearest to `position`, if it is within `reach`. */
function nearestInRow(track: Track, depth: number, position: number, reach: number): Item | null {
  let best: Item | null = null;
  let bestDistance = reach;
  track.lane.depth.forEach((itsDepth, i) => {
    const distance = Math.max(0, track.from[i] - position, position - track.to[i]);
    if (itsDepth !== depth || distance > bestDistance) return;
    best = { track, i };
    bestDistance = distance;
  });
  return best;
}

export function itemAt(scene: Scene, position: number, y: number, reach: number): Item | null {
  const track = placedAt(scene.tracks, y);
  if (!track) return null;
  const depth = Math.max(0, Math.floor((y - rowTop(track, 0)) / ROW));
  return nearestInRow(track, depth, position, reach);
}

/** Whether there is more to tell about the item under its `span` id. */
export const isSpan = ({ track: { lane }, i }: Item) =>
  lane.kind !== "saves" && lane.kind !== "steps" && lane.span[i] >= 0;

export function itemOfSpan(scene: Scene, id: number | null): Item | null {
  if (id === null) return null;
  const items = scene.tracks.map((track) => ({ track, i: track.lane.span.indexOf(id) }));
  return items.find((item) => item.i >= 0 && isSpan(item)) ?? null;
}

/** The next span in the item's row: later for 1, earlier for -1. */
export function alongRow({ track, i }: Item, direction: number): Item | null {
  let best = -1;
  const ahead = (j: number) => (track.from[j] - track.from[i]) * direction;
  track.lane.depth.forEach((depth, j) => {
    if (depth === track.lane.depth[i] && ahead(j) > 0 && (best < 0 || ahead(j) < ahead(best)))
      best = j;
  });
  return best < 0 ? null : { track, i: best };
}

/** The nearest span in the next row that has one: below for 1, above for -1. */
export function acrossRows(scene: Scene, position: number, y: number, direction: number) {
  const rows = scene.tracks.flatMap((track) =>
    Array.from({ length: Math.floor(track.height / ROW) }, (_, depth) => ({ track, depth })),
  );
  for (const { track, depth } of direction > 0 ? rows : rows.reverse()) {
    if ((rowTop(track, depth) - y) * direction <= 0) continue;
    const item = nearestInRow(track, depth, position, Infinity);
    if (item && isSpan(item)) return item;
  }
  return null;
}
