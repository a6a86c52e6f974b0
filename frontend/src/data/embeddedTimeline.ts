/** Searches and span details from the timeline inside an HTML report. */

import type { Lane, SpanDetail, Timeline, TracedStep } from "../api";
import { containing } from "../lib/names";
import { isWithin, PHASES } from "../lib/palette";
import { plural } from "../lib/units";
import type { Params } from "./source";

export const spanLanes = (timeline: Timeline) =>
  timeline.lanes.filter((lane) => lane.kind !== "saves" && lane.kind !== "steps");

export function matches({ strings }: Timeline, lane: Lane, search: string, layer: string | null) {
  const found = strings.map(containing(search));
  return lane.name.map(
    (name, i) =>
      [name, lane.layer[i], lane.type[i], lane.kernel[i]].some((text) => found[text]) &&
      (layer === null || isWithin(strings[lane.layer[i]] ?? "", layer)),
  );
}

export function detail({ strings }: Timeline, lane: Lane, i: number): SpanDetail {
  const text = (column: number[]) => strings[column[i]] ?? null;
  const name = strings[lane.name[i]];
  const span = {
    ...{ id: lane.span[i], name, start: lane.start[i], duration: lane.duration[i] },
    ...{ depth: lane.depth[i], lane: lane.id, layer_lane: lane.id, device: lane.group },
    ...{ type: text(lane.type) ?? "", kernel: text(lane.kernel), layer: text(lane.layer) },
    ...{ phase: PHASES[lane.phase[i] - 1] ?? null, inferred: false, note: null },
    ...{ step: null, bytes: null, shapes: null, rank: null, matches: null },
    ...{ inputs: [], consumers: [], launch: null, kernels: [] },
  };
  if (lane.count[i] === 1) return span;
  return {
    ...span,
    ...{ type: "", kernel: null, layer: null, phase: null },
    name: `A block of ${plural(lane.count[i], "short span")}`,
    note: `The longest is ${name}. This report does not hold them one by one.`,
  };
}

export function find(timeline: Timeline, steps: TracedStep[], params: Params<"find">) {
  const { search, after = -Infinity, id, backwards } = params;
  const found = spanLanes(timeline)
    .flatMap((lane) =>
      matches(timeline, lane, search, null).flatMap((match, i) =>
        match && lane.span[i] >= 0 ? [detail(timeline, lane, i)] : [],
      ),
    )
    .sort((a, b) => a.start - b.start || a.id - b.id);
  const beyond = (span: SpanDetail) => span.start - after || span.id - (id ?? span.id);
  const next = backwards
    ? (found.findLast((span) => beyond(span) < 0) ?? found.at(-1))
    : (found.find((span) => beyond(span) > 0) ?? found[0]);
  const at = next ? steps.findLastIndex(({ start }) => start <= next.start) : -1;
  if (!next || at < 0) return next ?? null;
  const [from, to] = [steps[at].start, steps[at + 1]?.start ?? Infinity];
  const inStep = found.filter(({ start }) => from <= start && start < to);
  return {
    ...next,
    step: steps[at].number,
    rank: inStep.indexOf(next) + 1,
    matches: inStep.length,
  };
}
