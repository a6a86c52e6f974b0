/** Numbers as people read them, as in the server's sentences: both pass `tests/model/units.json`. */

type Units = [unit: string, size: number][];

const TIMES: Units = [
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
];
const PREFIXES: Units = [
  ["P", 1e15],
  ["T", 1e12],
  ["G", 1e9],
  ["M", 1e6],
  ["k", 1e3],
];

/** `value` in the largest of `units` that it fills. */
function scaled(value: number, units: Units): string | undefined {
  const found = units.find(([, size]) => Math.abs(value) >= 0.9995 * size);
  if (!found) return undefined;
  const figure = value / found[1];
  return `${figure.toFixed(Math.abs(figure) >= 99.95 ? 0 : 1)} ${found[0]}`;
}

/** `850 ns`, `1.2 ms`, `7 min 48 s`, `3 h 5 min`. */
export function duration(seconds: number): string {
  if (Math.abs(seconds) < 5e-10) return "0 s";
  if (seconds < 0) return `-${duration(-seconds)}`;
  const sixties = (value: number, large: string, small: string) =>
    `${Math.floor(value / 60)} ${large} ${value % 60} ${small}`;
  if (seconds >= 3599.5) return sixties(Math.round(seconds / 60), "h", "min");
  if (seconds >= 59.95) return sixties(Math.round(seconds), "min", "s");
  return scaled(seconds, TIMES) ?? `${Math.round(seconds * 1e9)} ns`;
}

/** A round figure on an axis needs no trailing zero: `20 ms`, `5 min`. */
export const terse = (text: string) => text.replace(/\.0 /, " ").replace(/ 0 (s|min)$/, "");

export const micros = (us: number) => duration(us / 1e6);

/** A time on the axis, with enough digits to resolve `precision`. */
export function instant(seconds: number, precision: number): string {
  const decimals = (step: number) => Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-6)));
  const digits = decimals(precision);
  const total = Number(Math.max(0, seconds).toFixed(digits));
  if (total > 0 && total < 1 && precision < 0.1) {
    return `${Number((seconds * 1e3).toFixed(decimals(precision * 1e3)))} ms`;
  }
  const parts: [number, string][] = [
    [Math.floor(total / 3600), "h"],
    [Math.floor((total % 3600) / 60), "min"],
    [Number((total % 60).toFixed(digits)), "s"],
  ];
  const shown = parts.filter(([value]) => value > 0).map((part) => part.join(" "));
  return shown.join(" ") || "0 s";
}

const prefixed = (value: number) => scaled(value, PREFIXES) ?? `${value.toFixed(0)} `;

/** `512 B`, `1.5 MB`: powers of 1000. */
export const bytes = (size: number) => `${prefixed(size)}B`;

/** `4.7 GFLOP`. */
export const flops = (value: number) => `${prefixed(value)}FLOP`;

/** A rate, with a decimal only where it is small. */
export const perSecond = (rate: number) => count(rate < 10 ? rate : Math.round(rate));

/** `float32[?, 32, 64]`. */
export const tensor = (dtype: string | null, shape: (number | null)[]) =>
  `${dtype ?? ""}[${shape.map((size) => size ?? "?").join(", ")}]`;

/** A share of a whole. It never rounds something down to nothing. */
export function percent(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(share * 100).toFixed(share !== 0 && Math.abs(share) < 0.095 ? 1 : 0)}%`;
}

/** A relative change, with its sign. */
export function change(ratio: number): string {
  const size = Number(Math.abs(ratio * 100).toFixed(Math.abs(ratio) < 0.1 ? 1 : 0));
  return size === 0 ? "0%" : `${ratio < 0 ? "-" : "+"}${count(size)}%`;
}

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

export const count = (value: number) => GROUPED.format(value);

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** `Step 7`, or `Steps 7–1,200`. */
export const stepRange = (first: number, last: number) =>
  first === last ? `Step ${count(first)}` : `Steps ${count(first)}–${count(last)}`;

export const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
