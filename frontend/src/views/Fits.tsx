/** A row for each fit, where there are several, and a sentence for each restart. */

import { useRef } from "preact/hooks";
import type { FitRow, RestartRow } from "../api";
import { useRun } from "../data/hooks";
import { selected } from "../lib/fits";
import { clamp } from "../lib/range";
import { count, duration, instant, perSecond, plural } from "../lib/units";
import { select, view } from "../state/view";
import { useRowsInSight } from "../ui/measure";
import { markOf } from "./saves/describe";

const ROW_HEIGHT = 26;

const COLUMNS: [label: string, value: (fit: FitRow) => number | null, format: typeof count][] = [
  ["Epochs", (fit) => fit.epochs, count],
  ["Steps", (fit) => fit.steps, count],
  ["Median step", (fit) => fit.median_s, duration],
  ["Batch size", (fit) => fit.batch_size, count],
  ["Examples/s", (fit) => fit.examples_per_s, perSecond],
  ["Compile", (fit) => fit.compile_s, duration],
  ["Evaluation", (fit) => fit.evaluation_s, duration],
  ["Saves", (fit) => fit.save_s, duration],
  ["In all", (fit) => fit.end - fit.start, duration],
];

export function Fits() {
  const { fits, restarts } = useRun().overview;
  if (fits.length < 2 && restarts.length === 0) return null;
  return (
    <section class="card" aria-label="Fits">
      <header>
        <h2>Fits</h2>
        <span class="muted">Each row is a whole fit. Click one to select it.</span>
      </header>
      <FitList fits={fits} />
      {restarts.length > 0 && (
        <ul class="note">
          {restarts.map((restart, i) => (
            <li key={restart.start}>
              <b>Restart {i + 1}</b>, {describe(restart)}
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}

function describe({ start, step, downtime_s, repeated_steps, checkpoint }: RestartRow): string {
  const from = checkpoint === null ? "" : ` from ${checkpoint}`;
  const again = repeated_steps > 0 ? `; ${plural(repeated_steps, "step")} done twice` : "";
  const down = `down for ${duration(downtime_s)}`;
  return `at ${instant(start, 0.1)}: ${down}, resumed at step ${count(step)}${from}${again}.`;
}

function FitList({ fits }: { fits: FitRow[] }) {
  const marks: Record<string, string> = { Saves: markOf(useRun().overview.saves) };
  const grid = useRef<HTMLDivElement>(null);
  const rows = useRowsInSight(grid, fits.length, ROW_HEIGHT);
  const chosen = selected(fits, view.selection.value);
  const at = chosen ? fits.indexOf(chosen) : -1;
  const choose = (fit?: FitRow) => select(fit ? [fit.start, fit.end] : null);

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape") choose();
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const next = clamp(to, 0, fits.length - 1);
    choose(fits[next]);
    rows.scrollTo(next);
  }

  return (
    <div
      class="grid fit-list"
      role="grid"
      aria-label="Fits"
      aria-rowcount={fits.length + 1}
      aria-activedescendant={at >= rows.first && at < rows.end ? `fit-${at}` : undefined}
      tabIndex={0}
      ref={grid}
      onScroll={rows.onScroll}
      onKeyDown={onKeyDown}
    >
      <div class="grid-head" role="row">
        <span role="columnheader">Fit</span>
        {COLUMNS.map(([label]) => (
          <span key={label} role="columnheader" class="number">
            {label}
          </span>
        ))}
      </div>
      <div role="rowgroup" style={rows.style}>
        {fits.slice(rows.first, rows.end).map((fit, i) => (
          <div
            key={fit.number}
            id={`fit-${rows.first + i}`}
            class="grid-row"
            role="row"
            aria-rowindex={rows.first + i + 2}
            aria-selected={fit === chosen}
            onClick={() => choose(fit === chosen ? undefined : fit)}
          >
            <span role="gridcell" class="clipped">
              <b>{fit.number}</b> {fit.model} {fit.where && <small>{fit.where}</small>}
            </span>
            {COLUMNS.map(([label, value, format]) => (
              <span key={label} role="gridcell" class="number">
                {value(fit) ? (marks[label] ?? "") + format(value(fit) ?? 0) : "–"}
              </span>
            ))}
          </div>
        ))}
      </div>
    </div>
  );
}
