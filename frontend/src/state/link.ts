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

const id: Field<number | null> = {
  initial: null,
  parse: (value) => (/^\d{1,16}$/.test(value) ? Number(value) : undefined),
};

const range: Field<Range | null> = {
  initial: null,
  parse(value) {
    const [from, to] = value.split("~").map(Number);
    return Number.isFinite(to - from) && from < to ? [from, to] : undefined;
  },
};

/** One of `options`; the first to begin with. */
function choice<const T extends (string | null)[]>(...options: T): Field<T[number]> {
  return { initial: options[0], parse: (value) => options.find((option) => option === value) };
}

export const FIELDS = {
  run: name,
  /** The run that it is compared with. */
  base: name,
  /** The stretch that every panel follows. */
  selection: range,
  layer: name,
  /** The stretch that the charts show. */
  zoom: range,
  /** The charts' axis; null takes the one that suits the run. */
  axis: choice(null, "time", "step"),
  metric: choice("op", "wall"),
  group: choice("layer", "type", "class"),
  /** Which figures the layer table shows beside the time. */
  columns: choice("phases", "size"),
  sort: choice(
    ...(["time", "name", "forward", "backward", "optimizer", "python", "host", "memory"] as const),
    ...(["parameters", "flops", "rate", "output"] as const),
  ),
  reverse: flag,
  filter: text,
  /** The panel beside the layers; null leaves the choice to the findings. */
  side: choice(null, "saves", "pipeline"),
  save: id,
  /** The stretch that the timeline shows; null follows the selection. */
  viewport: range,
  lanes: choice("device", "layer"),
  fold: flag,
  search: text,
  span: id,
};

export type ViewState = { [Key in keyof typeof FIELDS]: (typeof FIELDS)[Key]["initial"] };

export const KEYS = Object.keys(FIELDS) as (keyof ViewState)[];

/** TensorBoard keeps the keys of this form in its own address when it rewrites it. */
const PREFIX = "p.steptime.";

const items = (hash: string) => hash.replace(/^#/, "").split("&").filter(Boolean);

export const holdsView = (hash: string) => items(hash).some((item) => item.startsWith(PREFIX));

function print(value: ViewState[keyof ViewState]): string {
  if (!Array.isArray(value)) return String(value);
  return value.map((seconds) => Number(seconds.toFixed(9))).join("~");
}

/** `hash` with `state` in it. What belongs to others stays. */
export function writeLink(hash: string, state: ViewState): string {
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
