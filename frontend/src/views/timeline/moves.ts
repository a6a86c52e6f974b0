/** Moves of the timeline that other panels make too. */

import { signal } from "@preact/signals";
import type { SpanPlace } from "../../api";
import { message, type OpenRun } from "../../data/hooks";
import { padded } from "../../lib/range";
import { update, view } from "../../state/view";

/** The shortest stretch that the timeline shows, in seconds. */
export const SHORTEST = 1e-7;

/** Why the last search led nowhere. */
export const searchFailure = signal<{ search: string; reason: string } | null>(null);

/** Selects a span, and shows it with its neighbours. */
export function goToSpan({ id, start, duration }: Pick<SpanPlace, "id" | "start" | "duration">) {
  update({ span: id, viewport: padded([start, start + Math.max(duration, 10 * SHORTEST)], 3) });
}

/** Goes to the next span after, or before, a time that matches the search. */
export async function findSpan(run: OpenRun, after: number, backwards: boolean): Promise<void> {
  const search = view.search.value;
  try {
    const params = { search, after, backwards: backwards ? 1 : 0 } as const;
    const found = await run.source.ask(run.overview.name, "find", params);
    searchFailure.value = found ? null : { search, reason: "No match" };
    if (found) goToSpan(found);
  } catch (error) {
    searchFailure.value = { search, reason: message(error) };
  }
}
