/** Every run with its step time, its time budget and its first finding. */

import { useState } from "preact/hooks";
import type { RunRow } from "../api";
import { usePolled } from "../data/hooks";
import type { DataSource } from "../data/source";
import { count, duration } from "../lib/units";
import type { ViewState } from "../state/link";
import { compareWith, openRun, update, view } from "../state/view";
import { Prose, SearchBox, Swatch } from "../ui/controls";
import { Icon, IconButton } from "../ui/Icon";
import { Failure } from "../ui/Panel";
import { BudgetBar, partColor, shareOf } from "./summary/Budget";

const WAIT = { pending: 500, done: 3000 };
const IN_SIGHT = 100;
const NAMES = new Intl.Collator("en", { numeric: true });
/** The worst first. */
const BAD = ["crashed", "hung", "faults", "failed", "incomplete"];
const STATES = [...BAD, "too-little", "no-fault", "pending"];

const computeShare = ({ budget }: RunRow) =>
  budget?.total_s
    ? (budget.parts.find(({ id }) => id === "compute")?.seconds ?? 0) / budget.total_s
    : null;

type Sort = ViewState["runSort"];

/** With the wait for input, which some frameworks have inside a step and some before it. */
const medianStep = ({ steps }: RunRow) => steps?.with_input_s ?? steps?.median_s;

/** Each column's sort key. The first click puts the highest value first, except for names. */
const COLUMNS: Record<Sort, [label: string, (row: RunRow) => number | null | undefined]> = {
  name: ["Run", () => 0],
  step: ["Median step", medianStep],
  steps: ["Steps", (row) => row.steps?.count],
  wall: ["Wall clock", (row) => row.budget?.total_s],
  budget: ["Time budget", computeShare],
  finding: ["First finding", (row) => -STATES.indexOf(row.state)],
};
const NUMERIC: Sort[] = ["step", "steps", "wall"];

/** Runs with no step times follow those that have them, in the order of their epochs. */
function byEpoch(a: RunRow, b: RunRow, reverse: boolean): number {
  const [first, second] = [a.steps?.epoch_s, b.steps?.epoch_s];
  return first && second ? (second - first) * (reverse ? -1 : 1) : Number(!first) - Number(!second);
}

function sorted(rows: RunRow[], column: Sort, reverse: boolean): RunRow[] {
  const [, value] = COLUMNS[column];
  return rows.toSorted((a, b) => {
    const [first, second] = [value(a) ?? null, value(b) ?? null];
    if (first === null && second === null && column === "step") return byEpoch(a, b, reverse);
    if (first === null || second === null) return Number(first === null) - Number(second === null);
    return (second - first || NAMES.compare(a.name, b.name)) * (reverse ? -1 : 1);
  });
}

export function RunTable(props: { source: DataSource; names: string[]; current: string }) {
  const { source, names, current } = props;
  const { data, error } = usePolled(source.runTable, ({ rows }) => {
    if (source.frozen) return null;
    return rows.some(({ state }) => state === "pending") ? WAIT.pending : WAIT.done;
  });
  const filter = view.runFilter;
  const [column, reverse] = [view.runSort.value, view.runReverse.value];
  const [all, setAll] = useState(false);

  const blank = { steps: null, budget: null, state: "pending", finding: "", live: false } as const;
  const rows = data?.rows ?? names.map((name): RunRow => ({ name, damage: null, ...blank }));
  const needle = filter.value.trim().toLowerCase();
  const matching = sorted(
    rows.filter(({ name, finding }) => `${name}\n${finding}`.toLowerCase().includes(needle)),
    column,
    reverse,
  );
  const shown = all ? matching : matching.slice(0, IN_SIGHT);
  const pending = rows.filter(({ state }) => state === "pending").length;
  const parts = new Map(
    shown.flatMap((row) => row.budget?.parts ?? []).map((p) => [p.id, p.label]),
  );

  function open(name: string) {
    openRun(name);
    update({ runs: false });
  }

  return (
    <section class="card runs" aria-label="All runs">
      <header>
        <h2>All runs</h2>
        <output class="muted">
          {needle && `${count(matching.length)} of ${count(rows.length)} match. `}
          {pending > 0 && `${count(pending)} still to read.`}
        </output>
        <span class="spacer" />
        <SearchBox
          label={`Filter ${count(rows.length)} runs`}
          value={filter}
          onKeyDown={({ key }) => key === "Enter" && matching.length && open(matching[0].name)}
        />
        <IconButton icon="close" label="Close the table" onClick={() => update({ runs: false })} />
      </header>
      <Failure error={error} />
      <div class="runs-scroller">
        <table>
          <thead>
            <tr>
              {(Object.keys(COLUMNS) as Sort[]).map((sort) => {
                const direction = (sort === "name") !== reverse ? "ascending" : "descending";
                return (
                  <th
                    key={sort}
                    scope="col"
                    class={NUMERIC.includes(sort) ? "number" : undefined}
                    aria-sort={sort === column ? direction : undefined}
                  >
                    <button
                      type="button"
                      title={sort === "budget" ? "Sort by the share of compute" : undefined}
                      onClick={() =>
                        update({ runSort: sort, runReverse: sort === column && !reverse })
                      }
                    >
                      {COLUMNS[sort][0]}
                    </button>
                  </th>
                );
              })}
              <td />
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={row.name} aria-current={row.name === current}>
                <th scope="row">
                  <button type="button" class="link" onClick={() => open(row.name)}>
                    {row.name}
                  </button>
                </th>
                <Figures row={row} />
                <td>
                  {row.name !== current && !source.frozen && (
                    <button
                      type="button"
                      class="link"
                      title={`Compare ${current} with this run`}
                      onClick={() => compareWith(row.name)}
                    >
                      Compare
                    </button>
                  )}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
        {shown.length < matching.length && (
          <button type="button" class="link note" onClick={() => setAll(true)}>
            Show {count(matching.length - shown.length)} more
          </button>
        )}
      </div>
      <ul class="legend note">
        {[...parts].map(([id, label]) => (
          <li key={id}>
            <Swatch color={partColor(id)} /> {label}
          </li>
        ))}
      </ul>
    </section>
  );
}

const MARKS = { measured: "", estimated: "≈ ", traced: "", none: "" };

function Figures({ row }: { row: RunRow }) {
  const { steps, budget, state, finding, live, damage } = row;
  const isFault = BAD.includes(state);
  const median = medianStep(row);
  const epoch = median ? null : steps?.epoch_s;
  const shares = budget?.parts.map((p) => `${p.label} ${shareOf(p, budget)}`);
  return (
    <>
      <td class="number" title={steps?.source}>
        {steps && median ? MARKS[steps.basis] + duration(median) : !epoch && "–"}
        {steps?.basis === "traced" && <small> traced</small>}
        {steps?.with_input_s && <small> with input</small>}
        {epoch && `≈ ${duration(epoch)}`}
        {epoch && <small> an epoch</small>}
      </td>
      <td class="number">{steps?.count ? count(steps.count) : "–"}</td>
      <td class="number">{budget?.total_s ? duration(budget.total_s) : "–"}</td>
      <td class="runs-budget">
        {budget && <BudgetBar budget={budget} />}
        <span class="unseen">{shares?.join(", ")}</span>
      </td>
      <td class={isFault ? "runs-finding" : "runs-finding muted"}>
        {live && <span class="live">Live</span>}
        {isFault && <Icon name="fault" />} <Prose text={finding || "Reading…"} />
        {damage && (
          <p class="runs-damage">
            <span class="badge">Damaged</span> {damage}
          </p>
        )}
      </td>
    </>
  );
}
