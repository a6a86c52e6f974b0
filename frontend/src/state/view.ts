/** The view's state, a signal for each field, and the moves that change several at once. */

import { batch, type Signal, signal } from "@preact/signals";
import type { Finding, SaveRow } from "../api";
import { isSameTime, padded, type Range } from "../lib/range";
import { FIELDS, KEYS, type Pointer, type ViewState } from "./link";

export const view = Object.fromEntries(KEYS.map((key) => [key, signal(FIELDS[key].initial)])) as {
  [Key in keyof ViewState]: Signal<ViewState[Key]>;
};

export const snapshot = () =>
  Object.fromEntries(KEYS.map((key) => [key, view[key].value])) as ViewState;

export function update(changes: Partial<ViewState>): void {
  batch(() => {
    for (const [key, value] of Object.entries(changes)) {
      (view[key as keyof ViewState] as Signal<unknown>).value = value;
    }
  });
}

/** Keeps the user's preferences, and forgets what pointed into the previous run. */
export function openRun(run: string): void {
  const base = view.base.value === run ? null : view.base.value;
  if (run === view.run.value) return;
  batch(() => {
    update({ run, base, selection: null, layer: null, zoom: null, viewport: null, origin: null });
    update({ rank: null, side: null, save: null, span: null, search: "", op: null, filter: "" });
  });
}

/** The comparison opens at the top of the page. */
export function compareWith(base: string | null): void {
  update({ base });
  if (base === null) return;
  update({ runs: false });
  scrollTo(0, 0);
}

export function select(selection: Range | null): void {
  update({ selection, viewport: null, save: null });
}

export function openRank(rank: number | null): void {
  update({ rank, save: null, span: null, viewport: null });
}

export function toggleLayer(layer: string): void {
  update({ layer: view.layer.value === layer ? null : layer, search: "", op: null });
}

export function saveRange({ start, duration_s }: SaveRow): Range | null {
  return start === null ? null : [start, start + (duration_s ?? 0)];
}

const pointerTo = ({ id, start }: SaveRow): Pointer => ({ id, start, name: "" });

export function isOpenSave({ id, start }: SaveRow): boolean {
  const open = view.save.value;
  if (open === null) return false;
  return open.start === null || start === null ? open.id === id : isSameTime(open.start, start);
}

/** Shows a save's details, and moves the timeline to it. */
export function openSave(save: SaveRow): void {
  const range = saveRange(save);
  update({ side: "saves", save: pointerTo(save) });
  if (range && save.duration_s) view.viewport.value = padded(range, 0.1);
}

export type PanelName = "steps" | "layers" | "side" | "timeline" | "code" | "ranks" | "memory";

/** The panel that was last asked to come into sight. A new object each time, so that it repeats. */
export const revealed = signal<{ panel: PanelName } | null>(null);

export function reveal(panel: PanelName): void {
  revealed.value = { panel };
}

export function showEvidence(focus: Finding["focus"], saves: SaveRow[]): void {
  const { panel, start, end, layer } = focus;
  const found = saves.find(({ id }) => id === focus.save);
  const save = found ? pointerTo(found) : null;
  const range: Range | null = start !== null && end !== null && start < end ? [start, end] : null;
  batch(() => {
    update({ layer, zoom: null, search: "", op: null });
    // Selecting a save would leave the other panels without a step to show.
    select(panel === "saves" ? null : range);
    if (panel === "saves") update({ save, viewport: range && padded(range, 0.1) });
    if (panel === "layers") update({ group: "layer", filter: "" });
    if (panel === "saves" || panel === "pipeline") {
      view.side.value = panel;
      reveal("side");
    } else reveal(panel);
  });
}
