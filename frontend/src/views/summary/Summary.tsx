/** The answer before the details: where the run's time went, and why. */

import { useRun, useSelection } from "../../data/hooks";
import { length } from "../../lib/range";
import { view } from "../../state/view";
import { Failure } from "../../ui/Panel";
import { Budget } from "./Budget";
import { Findings } from "./Findings";

/** Seconds by which a range may be off after its trip to the server. */
const SLACK = 1e-6;

export function Summary() {
  const { source, overview } = useRun();
  const { findings, progress, verdict } = overview;
  const { data, error } = useSelection();
  const selected = source.frozen ? undefined : data;
  const { budget } = selected ?? overview;
  const selection = view.selection.value;
  if (budget.parts.length === 0 && progress !== null) return null;
  const isWider = selection && budget.total_s > length(selection) + SLACK;
  const within = isWider ? "in the selection and its wait for input" : "in the selection";
  const label = selected ? within : selection ? "whole run" : "wall clock";
  return (
    <section class="card" aria-label="Summary">
      <Failure error={error} />
      {budget.parts.length > 0 && <Budget budget={budget} label={label} />}
      <Findings findings={findings} verdict={progress === null ? verdict : undefined} />
    </section>
  );
}
