/** The run's wall clock as one bar whose parts add up. */

import type * as api from "../../api";
import { duration, percent } from "../../lib/units";
import { Swatch } from "../../ui/controls";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";

type Part = api.Budget["parts"][number];

const BASES: Record<Part["basis"], { mark: string; meaning: string }> = {
  measured: { mark: "", meaning: "measured" },
  extrapolated: { mark: "≈ ", meaning: "extrapolated from the traced steps" },
  estimated: { mark: "≈ ", meaning: "estimated" },
  bounded: { mark: "≤ ", meaning: "an upper bound" },
};

/** The style sheet has a colour for each part's id. */
export const partColor = (id: string) => `var(--${id}, var(--unknown))`;

const amount = (part: Part) => BASES[part.basis].mark + duration(part.seconds);

/** The mark of an upper bound, which a figure keeps wherever it shows. */
export const bound = (basis: string | undefined) => (basis === "bounded" ? BASES[basis].mark : "");

export const shareOf = (part: Part, { total_s }: api.Budget) =>
  bound(part.basis) + percent(part.seconds / total_s);

export function BudgetBar({ budget }: { budget: api.Budget }) {
  const { total_s, parts } = budget;
  const tip = (part: Part) => (
    <Facts
      title={part.label}
      facts={[
        ["Time", amount(part)],
        ["Share", shareOf(part, budget)],
        ["Basis", BASES[part.basis].meaning],
      ]}
    />
  );
  return (
    <div class="budget-bar" aria-hidden="true" onPointerLeave={hideTip}>
      {parts.map((part) => (
        <span
          key={part.id}
          style={{ flexGrow: (1000 * part.seconds) / total_s, background: partColor(part.id) }}
          onPointerMove={(event) => showTip(event, tip(part))}
        />
      ))}
    </div>
  );
}

export function Budget({ budget, label }: { budget: api.Budget; label: string }) {
  const { total_s, parts } = budget;
  const caveats = [...new Set(parts.map((part) => part.basis))].filter((b) => b !== "measured");
  return (
    <div class="budget">
      <h2 class="budget-total">
        {duration(total_s)} <small>{label}</small>
      </h2>
      <BudgetBar budget={budget} />
      <ul class="legend" aria-label="Time budget">
        {parts.map((part) => (
          <li key={part.id} title={BASES[part.basis].meaning}>
            <Swatch color={partColor(part.id)} />
            {part.label} <b>{shareOf(part, budget)}</b> <span class="muted">{amount(part)}</span>
          </li>
        ))}
        {caveats.length > 0 && (
          <li class="muted budget-caveats">
            {caveats.map((basis) => BASES[basis].mark + BASES[basis].meaning).join(", ")}
          </li>
        )}
      </ul>
    </div>
  );
}
