/** What the user is looking at, and its form in a link. */

import type { Range } from "../lib/range";

/** A field's value until the user changes it, and how to read it back; `undefined` if garbled. */
interface Field<T> {
  initial: T;
  parse(text: string): T | undefined;
}

const text: Field<string> = { initial: "", parse: (value) => value };
const name: Field<string | null> = { initial: null, parse: (value) => value };
const flag: Field<boolean> = { initial: false, parse: (value) => value === "true" };

const number: Field<number | null> = {
  initial: null,
  parse: (value) => (Number.isFinite(Number(value)) ? Number(value) : undefined),
};

/** A span or a save. Ids change when a run gains files, so its start and name identify it. */
export interface Pointer {
  id: number;
  start: number | null;
  name: string;
}

const pointer: Field<Pointer | null> = {
  initial: null,
  parse(value) {
    const [id, start, ...name] = value.split("~");
    if (!/^\d{1,16}$/.test(id)) return undefined;
    return {
      id: Number(id),
      start: (start ? number.parse(start) : null) ?? null,
      name: name.join("~"),
    };
  },
};

const range: Field<Range | null> = {
  initial: null,
  parse(value) {
    const [from, to] = value.split("~").map(Number);
    return Number.isFinite(to - from) && from < to ? [from, to] : undefined;
  },
};

const group = choice("layer", "type", "class");

/** One op of the layer table: its name, its row, and what the rows are grouped by. */
export interface ChosenOp {
  op: string;
  row: string;
  by: typeof group.initial;
}

const chosenOp: Field<ChosenOp | null> = {
  initial: null,
  parse(value) {
    const [grouping, row, ...name] = value.split("\n");
    const by = group.parse(grouping);
    return by && name.length > 0 ? { op: name.join("\n"), row, by } : undefined;
  },
};

/** One of `options`; by default the first. */
function choice<const T extends (string | null)[]>(...options: T): Field<T[number]> {
  return { initial: options[0], parse: (value) => options.find((option) => option === value) };
}

export const FIELDS = {
  run: name,
  /** The run that it is compared with. */
  base: name,
  /** Whether the table of runs is open. */
  runs: flag,
  runSort: choice("name", "step", "steps", "wall", "budget", "finding"),
  runReverse: flag,
  runFilter: text,
  /** The rank whose own view of the run is shown. */
  rank: number,
  /** The stretch that every panel follows. */
  selection: range,
  layer: name,
  /** The stretch that the charts show. */
  zoom: range,
  /** The charts' axis; null takes the one that suits the run. */
  axis: choice(null, "time", "step"),
  metric: choice("op", "wall"),
  group,
  /** Which figures the layer table shows beside the time. */
  columns: choice("phases", "size"),
  sort: choice(
    ...(["time", "name", "forward", "backward", "optimizer", "python", "host", "memory"] as const),
    ...(["parameters", "flops", "rate", "output", "allocated"] as const),
  ),
  reverse: flag,
  filter: text,
  /** The panel beside the layers; null leaves the choice to the findings. */
  side: choice(null, "saves", "pipeline"),
  save: pointer,
  /** The stretch that the timeline shows; null follows the selection. */
  viewport: range,
  lanes: choice("device", "layer"),
  fold: flag,
  search: text,
  /** The op that the timeline lights up and searches for, in place of `search`. */
  op: chosenOp,
  span: pointer,
  /** The epoch second from which the times above count. A run's start can move as files arrive. */
  origin: number,
};

export type ViewState = { [Key in keyof typeof FIELDS]: (typeof FIELDS)[Key]["initial"] };

export const KEYS = Object.keys(FIELDS) as (keyof ViewState)[];

/** TensorBoard keeps the keys of this form in its own address when it rewrites it. */
const PREFIX = "p.steptime.";

const items = (hash: string) => hash.replace(/^#/, "").split("&").filter(Boolean);

export const holdsView = (hash: string) => items(hash).some((item) => item.startsWith(PREFIX));

function print(value: ViewState[keyof ViewState]): string {
  const time = (seconds: number) => Number(seconds.toFixed(9));
  if (value === null || typeof value !== "object") return String(value);
  if ("op" in value) return [value.by, value.row, value.op].join("\n");
  if (!("id" in value)) return value.map(time).join("~");
  return [value.id, value.start === null ? "" : time(value.start), value.name].join("~");
}

/** A time that the view points at, if there is one. */
export function anchorOf({ selection, zoom, viewport, span, save }: ViewState): number | null {
  const ranges = [selection, viewport, zoom].map((range) => range && (range[0] + range[1]) / 2);
  return [span?.start, save?.start, ...ranges].find((time) => typeof time === "number") ?? null;
}

/** The fields that change when times are counted from `origin` instead. */
export function rebased(state: ViewState, origin: number): Partial<ViewState> {
  const by = (state.origin ?? origin) - origin;
  if (by === 0) return { origin };
  const range = (old: Range | null): Range | null => old && [old[0] + by, old[1] + by];
  const point = (old: Pointer | null) =>
    old && { ...old, start: old.start === null ? null : old.start + by };
  return {
    origin,
    ...{ selection: range(state.selection), zoom: range(state.zoom) },
    ...{ viewport: range(state.viewport), span: point(state.span), save: point(state.save) },
  };
}

/** `hash` with `state` in it. Other keys are kept. */
export function writeLink(hash: string, view: ViewState): string {
  const state = anchorOf(view) === null ? { ...view, origin: null } : view;
  const others = items(hash).filter((item) => !item.startsWith(PREFIX));
  const ours = KEYS.filter((key) => state[key] !== FIELDS[key].initial).map(
    (key) => `${PREFIX}${key}=${encodeURIComponent(print(state[key]))}`,
  );
  return `#${[...others, ...ours].join("&")}`;
}

function decode(value: string): string | undefined {
  try {
    return decodeURIComponent(value);
  } catch {
    return undefined; // a link that was cut inside an escape
  }
}

/** The state in `hash`. What is missing or garbled has its initial value. */
export function readLink(hash: string): ViewState {
  const entries = KEYS.map((key) => {
    const start = `${PREFIX}${key}=`;
    const item = items(hash).find((candidate) => candidate.startsWith(start));
    const value = item && decode(item.slice(start.length));
    return [key, (value ? FIELDS[key].parse(value) : undefined) ?? FIELDS[key].initial];
  });
  return Object.fromEntries(entries);
}
