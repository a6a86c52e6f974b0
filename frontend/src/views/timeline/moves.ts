/** Moves of the timeline that other panels make too. */

import { computed, signal } from "@preact/signals";
import type { Place, TracedStep } from "../../api";
import { message, type OpenRun } from "../../data/hooks";
import type { Params, Sought } from "../../data/source";
import { length, padded, type Range, zoomed } from "../../lib/range";
import { extent, nextStop } from "../../lib/stops";
import { count } from "../../lib/units";
import { select, update, view } from "../../state/view";

/** The shortest stretch that the timeline shows, in seconds. */
export const SHORTEST = 1e-7;

export const sought = (): Sought => ({ search: view.search.value.trim(), ...view.op.value });

const situation = () =>
  JSON.stringify([view.run.value, view.rank.value, sought(), view.span.value?.id]);

const last = signal<{ situation: string; text: string; failed: boolean } | null>(null);

/** Which match the last search found, or why it led nowhere, for as long as that holds. */
export const outcome = computed(() => (last.value?.situation === situation() ? last.value : null));

/** Selects a span, and shows it with its neighbours. */
export function goToSpan({ id, name, start, duration }: Place) {
  const viewport = padded([start, start + Math.max(duration, 10 * SHORTEST)], 3);
  update({ span: { id, start, name }, viewport });
}

/** Goes to the next span that matches the search, after or before a span or a time. */
export async function findSpan(
  run: OpenRun,
  where: Omit<Params<"find">, keyof Sought>,
): Promise<void> {
  const before = situation();
  const say = (text: string, failed: boolean) => {
    last.value = { situation: situation(), text, failed };
  };
  try {
    const found = await run.source.ask(run.overview.name, "find", { ...sought(), ...where });
    if (situation() !== before) return;
    if (!found) return say("No match", true);
    const { rank, matches, step } = found;
    goToSpan(found);
    if (rank && matches && step !== null) {
      say(`${count(rank)} of ${count(matches)} in step ${count(step)}`, false);
    }
  } catch (error) {
    say(message(error), true);
  }
}

let searching = Promise.resolve();

/** Goes on from the selected span if it is in sight, and otherwise from the edge of the view. */
export function findNext(run: OpenRun, shown: () => Range, backwards: boolean): void {
  searching = searching.then(() => {
    const { id, start = null } = view.span.value ?? {};
    const [from, to] = shown();
    const isInSight = start !== null && start <= to && start >= from - SHORTEST;
    const where = isInSight ? { after: start, id } : { after: backwards ? to : from - SHORTEST };
    return findSpan(run, { ...where, backwards });
  });
}

/** What the user has asked the timeline to show. Null is the whole run. */
export const wanted = () => view.viewport.value ?? view.selection.value;

export function goToStep(stops: TracedStep[], backwards: boolean): void {
  const stop = nextStop(stops, wanted(), backwards);
  if (!stop) return;
  const step = extent(stop);
  update({ span: null });
  if (view.selection.value && length(step) > 0) select(step);
  else update({ viewport: zoomed(step, 1.04, 0.5, SHORTEST) });
}
