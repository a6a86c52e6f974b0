/** The data inside an HTML report as a `DataSource`. It looks answers up, and computes none. */

import type { Lane, ReportData, StepSeries } from "../api";
import { detail, find, matches, spanLanes } from "./embeddedTimeline";
import type { Answer, DataSource, Params, Question, Stretch } from "./source";

type Run = ReportData["runs"][number];
type Answerers = { [Q in Question]: (run: Run, params: Params<Q>) => Answer<Q> };

function held<T>(value: T | null | undefined, what: string): T {
  if (value === null || value === undefined) throw new Error(`This report does not hold ${what}.`);
  return value;
}

function stepsWithin(steps: StepSeries, { from = -Infinity, to = Infinity }: Stretch): StepSeries {
  const keep = <T>(column: T[]) =>
    column.filter((_, i) => steps.end[i] > from && steps.start[i] < to);
  return {
    ...steps,
    start: keep(steps.start),
    end: keep(steps.end),
    first: keep(steps.first),
    last: keep(steps.last),
    mean_s: keep(steps.mean_s),
    min_s: keep(steps.min_s),
    max_s: keep(steps.max_s),
    period_s: keep(steps.period_s),
    warmup: keep(steps.warmup),
    model: keep(steps.model),
    traced: steps.traced.filter((step) => step.end > from && step.start < to),
  };
}

/** The lowest and highest of the steps that lie at least half inside a range. */
function numbersWithin(steps: StepSeries, { from = -Infinity, to = Infinity }: Stretch) {
  const mostly = (start: number, end: number) =>
    Math.min(end, to) - Math.max(start, from) >= (end - start) / 2;
  const inside = (_: number, i: number) => mostly(steps.start[i], steps.end[i]);
  const traced = steps.traced.filter(({ start, end }) => mostly(start, end));
  const bucketed = [...steps.first.filter(inside), ...steps.last.filter(inside)];
  const numbers = bucketed.length ? bucketed : traced.map(({ number }) => number);
  if (numbers.length === 0) return { first: null, last: null };
  return { first: Math.min(...numbers), last: Math.max(...numbers) };
}

export function embedded(data: ReportData): DataSource {
  const answerers: Answerers = {
    overview: (run) => run.overview,
    summary: ({ overview: { budget, steps }, ...run }, params) => ({
      ...{ budget, steps, traces: 0 },
      ...numbersWithin(run.steps, params),
    }),
    traced_steps: (run) => run.timeline_steps,
    op_matches: () => ({ ops: {}, total: 0 }),
    steps: (run, params) => stepsWithin(run.steps, params),
    layer_series: (run, { metric }) => run.layer_series[metric],
    layers: (run, { group, from }) => {
      if (from === undefined) return run.layers[group];
      const fit = run.overview.fits.findIndex(({ start }) => start === from);
      return held(run.fit_layers[fit], "the layers of this fit")[group];
    },
    ops: () => held<never>(null, "single ops"),
    save: (run, { id }) => {
      const found = run.saves.find(({ save }) => save.id === id);
      return held(found, "the details of this save");
    },
    pipeline: (run) => run.pipeline,
    memory: (run) => run.memory,
    code: (run) => run.code,
    ranks: (run) => run.ranks,
    patch: (run) => run.patch,
    timeline: ({ timeline }, { search, layer }) => {
      if (!search && layer === null) return timeline;
      const mark = (lane: Lane) => ({ ...lane, match: matches(timeline, lane, search, layer) });
      return { ...timeline, lanes: timeline.lanes.map(mark) };
    },
    span: ({ timeline }, { id }) => {
      const found = spanLanes(timeline).find((candidate) => candidate.span.includes(id));
      const lane = held(found, "this span");
      return detail(timeline, lane, lane.span.indexOf(id));
    },
    find: (run, params) => find(run.timeline, run.timeline_steps, params),
    compare: () => held(data.comparison, "a comparison"),
  };
  const names = data.runs.map((run) => run.overview.name);
  return {
    frozen: true,
    runs: async () => ({ runs: names, searched: [], scanning: false, notices: [] }),
    runTable: async () => ({ rows: data.rows }),
    ask: async (run, question, params) =>
      answerers[question](held(data.runs[names.indexOf(run)], `the run ${run}`), params),
  };
}
