/** The words for a save, the same wherever it shows. */

import type { SaveRow } from "../../api";
import { bytes, capitalized, count, duration } from "../../lib/units";
import type { Fact } from "../../ui/Tooltip";

const BASES: Record<SaveRow["basis"], string> = {
  measured: "measured",
  bounded: "an upper bound, from the events around it",
  unknown: "the logs do not tell how long it took",
};

const STATES: Record<Exclude<SaveRow["state"], "done">, string> = {
  running: "in progress",
  unfinished: "unfinished",
  failed: "failed",
};

export const saveTitle = ({ kind, step }: SaveRow) =>
  capitalized(kind) + (step === null ? "" : ` at step ${count(step)}`);

export function saveDuration(save: SaveRow): string {
  const { duration_s, state } = save;
  if (duration_s === null) return "unknown";
  if (state === "running" || state === "unfinished") return `≥ ${duration(duration_s)}`;
  return markOf([save]) + duration(duration_s);
}

/** The mark of a sum of these saves' durations. */
export const markOf = (saves: SaveRow[]) =>
  saves.some(({ basis }) => basis === "bounded") ? "≤ " : "";

/** Its state if it failed or is unfinished, and otherwise its basis. */
export function saveStatus({ state, basis, background_s }: SaveRow): string {
  if (state !== "done") return STATES[state];
  return background_s === null ? basis : `+ ${duration(background_s)}`;
}

export const saveFacts = (save: SaveRow): Fact[] => [
  ["Duration", saveDuration(save)],
  ["Then in the background", save.background_s !== null && duration(save.background_s)],
  ["Basis", save.state === "done" ? BASES[save.basis] : STATES[save.state]],
  ["Error", save.error],
  ["Size", save.bytes !== null && bytes(save.bytes)],
  ["By", [save.api, save.where].filter(Boolean).join(" at ")],
];
