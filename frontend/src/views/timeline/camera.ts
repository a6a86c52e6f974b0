/** Which stretch of the run the timeline shows, and how to move it. */

import { computed, type ReadonlySignal } from "@preact/signals";
import { type FoldedAxis, positions, times } from "../../lib/axis";
import { confined, length, padded, panned, type Range, zoomed } from "../../lib/range";
import { view } from "../../state/view";
import { SHORTEST } from "./moves";

export interface Camera {
  axis: FoldedAxis;
  /** The positions in sight. */
  range: ReadonlySignal<Range>;
  /** Whether there is nothing left to zoom out to. */
  showsAll(): boolean;
  zoom(factor: number, pivot: number): void;
  pan(share: number): void;
}

export function makeCamera(axis: FoldedAxis, duration: number): Camera {
  const whole = positions(axis, [0, Math.max(duration, SHORTEST)]);
  const range = computed(() => {
    const selection = view.selection.value;
    const shown = view.viewport.value ?? (selection && padded(selection, 0.02));
    if (!shown) return whole;
    return confined(zoomed(positions(axis, shown), 1, 0.5, SHORTEST), whole);
  });

  function moveTo(wanted: Range) {
    // Zoomed all the way out, the timeline goes back to growing with a live run.
    const all = length(wanted) >= length(whole) && !view.selection.value;
    view.viewport.value = all ? null : times(axis, confined(wanted, whole));
  }

  return {
    axis,
    range,
    showsAll: () => length(range.value) >= length(whole) * (1 - 1e-9),
    zoom: (factor, pivot) => moveTo(zoomed(range.value, factor, pivot, SHORTEST)),
    pan: (share) => moveTo(panned(range.value, share)),
  };
}

/** How many of the answer's pixels a tile has. */
const TILE = 256;

/**
 * What to ask the server for. It is a little more than is in sight, cut at fixed places and at a
 * resolution of one to two pixels, so that most frames of a pan or zoom need no new answer.
 */
export function coverage(axis: FoldedAxis, range: Range, width: number) {
  const resolution = 2 ** Math.ceil(Math.log2(length(range) / width));
  const tile = resolution * TILE;
  const [from, to] = times(axis, [
    Math.floor(range[0] / tile - 0.5) * tile,
    Math.ceil(range[1] / tile + 0.5) * tile,
  ]);
  return { from: Math.max(0, from), to, resolution };
}
