/** Where the views get what they draw: the server's routes, or the data inside a report. */

import type * as api from "../api";
import type { Range } from "../lib/range";
import type { ChosenOp, Pointer, ViewState } from "../state/link";

export interface Stretch {
  from?: number;
  to?: number;
}

export const stretch = (range: Range | null): Stretch =>
  range ? { from: range[0], to: range[1] } : {};

type Group = ViewState["group"];

/** The spans of one op, or else those that contain a text. */
export type Sought = { search: string } & Partial<ChosenOp>;

/** The parameters of each question about a run. `plugin/answers.py` checks them. */
export interface Questions {
  overview: object;
  summary: Stretch;
  traced_steps: object;
  steps: Stretch & { points: number };
  layer_series: { metric: ViewState["metric"]; layer: string | null };
  layers: Stretch & { group: Group };
  ops: Stretch & { group: Group; name: string };
  op_matches: Stretch & { group: Group; search: string };
  save: { id: number };
  pipeline: Stretch;
  memory: Stretch;
  code: Stretch;
  ranks: Stretch;
  patch: object;
  timeline: Stretch &
    Sought & { resolution: number; group: ViewState["lanes"]; layer: string | null };
  span: Pointer;
  /** Without `after`: the first match in the traced steps that the layer table counts. */
  find: Stretch & Sought & { after?: number; id?: number | null; backwards: boolean };
  compare: { base: string; base_version?: string };
}

export type Question = keyof Questions;
export type Params<Q extends Question> = Questions[Q];
export type Answer<Q extends Question> = api.Answers[Q];

export interface TraceOptions extends Stretch {
  format: "json" | "json.gz" | "pftrace";
  align: "keep" | "pack" | "overlay";
}

export interface DataSource {
  /**
   * The answers are fixed and about the whole run: they do not follow the selection, and there are
   * no single ops of a row, no lanes by layer and no other comparisons.
   */
  frozen: boolean;
  runs(): Promise<api.RunList>;
  runTable(): Promise<api.RunRows>;
  ask<Q extends Question>(run: string, question: Q, params: Params<Q>): Promise<Answer<Q>>;
  /** Where the merged trace can be downloaded, if anywhere. */
  traceUrl?(run: string, options: TraceOptions): string;
}

/** A temporary failure, so the request is worth repeating. */
export class Unreachable extends Error {}

/** Answers about a run as one of its ranks saw it. */
export const seenBy = (source: DataSource, rank: number | null): DataSource =>
  rank === null
    ? source
    : { ...source, ask: (run, question, params) => source.ask(`${run}#${rank}`, question, params) };
