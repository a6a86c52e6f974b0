/** Moves of the timeline that other panels make too. */

import { signal } from "@preact/signals";
import type { Place } from "../../api";
import { message, type OpenRun } from "../../data/hooks";
import type { Params, Sought } from "../../data/source";
import { length, middle, padded, type Range } from "../../lib/range";
import { count } from "../../lib/units";
import { select, update, view } from "../../state/view";

/** The shortest stretch that the timeline shows, in seconds. */
export const SHORTEST = 1e-7;
/** A step that takes this share of the view is the one being looked at. */
const FILLS = 0.9;

const sought = (): Sought => ({ search: view.search.value, ...view.op.value });

/** Changes with what is searched for. */
export const searchKey = () => JSON.stringify(sought());

/** How the last search or step went: which match it found, or why it led nowhere. */
export const outcome = signal<{ search: string; text: string; failed: boolean } | null>(null);

/** Selects a span, and shows it with its neighbours. */
export function goToSpan({ id, name, start, duration }: Place) {
  const viewport = padded([start, start + Math.max(duration, 10 * SHORTEST)], 3);
  update({ span: { id, start, name }, viewport });
}

function fail(text: string): void {
  outcome.value = { search: searchKey(), text, failed: true };
}

/** Goes to the next span that matches the search, after or before a span or a time. */
export async function findSpan(
  run: OpenRun,
  where: Omit<Params<"find">, keyof Sought>,
): Promise<void> {
  const search = searchKey();
  try {
    const found = await run.source.ask(run.overview.name, "find", { ...sought(), ...where });
    if (!found) return fail("No match");
    const { rank, matches, step } = found;
    const text =
      rank && matches && step !== null
        ? `${count(rank)} of ${count(matches)} in step ${count(step)}`
        : "";
    outcome.value = { search, text, failed: false };
    goToSpan(found);
  } catch (error) {
    fail(message(error));
  }
}

/** From a wide view, goes to the first traced step in it; from one step, to its neighbour. */
export async function goToStep(run: OpenRun, shown: Range, backwards: boolean): Promise<void> {
  const next = async (at: number): Promise<Range | null> => {
    const params = { at, backwards };
    const step = await run.source.ask(run.overview.name, "neighbour", params);
    return step && [step.start, step.end];
  };
  const fillsView = (step: Range) =>
    length(step) >= length(shown) * FILLS && step[0] <= middle(shown) && middle(shown) <= step[1];
  try {
    let step = await next(shown[backwards ? 1 : 0]);
    if (step && fillsView(step)) step = await next(middle(step));
    if (!step) return;
    if (view.selection.value && length(step) > 0) select(step);
    else update({ viewport: padded(step, 0.02) });
  } catch (error) {
    fail(message(error));
  }
}
