/** Two runs side by side: training time, its parts and each layer, with confidence intervals. */

import { useState } from "preact/hooks";
import type { BudgetChange, Change, Comparison } from "../api";
import { useAnswer, usePolled, useRun } from "../data/hooks";
import { largest } from "../lib/range";
import { change, duration, micros, plural } from "../lib/units";
import { compareWith, view } from "../state/view";
import { Bar, Name, Prose, Swatch } from "../ui/controls";
import { IconButton } from "../ui/Icon";
import { Progress } from "./Notices";
import { bound } from "./summary/Budget";

const LAYERS_IN_SIGHT = 8;
const LINES_IN_SIGHT = 3;
/** How often to check whether the base run has grown. */
const BASE_WAIT_MS = 2000;
const COLORS = { base: "var(--unknown)", new: "var(--compute)" };

const VERDICTS: Record<Change["verdict"], string> = {
  slower: "slower",
  faster: "faster",
  same: "within noise",
  unknown: "(noise unknown)",
  added: "added",
  fused: "fused with others",
  removed: "removed",
};

const stop = () => compareWith(null);

export function Compare({ base }: { base: string }) {
  const { source } = useRun();
  const version = usePolled(
    async () => (await source.ask(base, "overview", {})).version,
    () => BASE_WAIT_MS,
  );
  const { data, error } = useAnswer("compare", { base, base_version: version.data });
  const failure = version.error ?? error;
  if (failure) return <NoComparison reason={`Cannot compare with “${base}”: ${failure}`} />;
  if (!data) return <Progress label={`Comparing with ${base}`} />;
  return <ComparisonCard comparison={data} onClose={stop} />;
}

export function NoComparison({ reason }: { reason: string }) {
  return (
    <section class="card compare" aria-label="Comparison">
      <header>
        <h2>Comparison</h2>
        <span role="alert">{reason}</span>
        <span class="spacer" />
        <IconButton icon="close" label="Stop comparing" onClick={stop} />
      </header>
    </section>
  );
}

export function ComparisonCard(props: { comparison: Comparison; onClose?(): void }) {
  const { base, new: name, summary, step, work, unit, parts, lines, budget } = props.comparison;
  const layers = props.comparison.layer_totals;
  const [all, setAll] = useState(false);
  const [allLines, setAllLines] = useState(false);
  const shown = all ? layers : layers.slice(0, LAYERS_IN_SIGHT);
  const longer = (one: Change) => largest([one.base ?? 0, one.new ?? 0]);
  // A step and an example cannot share a scale.
  const longest = Math.max(longer(work), unit === "step" ? longer(step) : 0);
  const median = `The median step${props.comparison.start_to_start ? ", start to start" : ""}`;
  const heaviest = largest(layers.map(longer));
  return (
    <section class="card compare" aria-label="Comparison">
      <header>
        <h2>Comparison</h2>
        {view.selection.value && <span class="muted">Whole runs, not the selection</span>}
        <ul class="legend">
          <li>
            <Swatch color={COLORS.base} /> Base: {base}
          </li>
          <li>
            <Swatch color={COLORS.new} /> New: {name}
          </li>
        </ul>
        <span class="spacer" />
        {props.onClose && (
          <IconButton icon="close" label="Stop comparing" onClick={props.onClose} />
        )}
      </header>
      <p class="compare-summary">
        <Prose text={summary} />
      </p>
      <div class="pair compare-tables">
        <div>
          <table>
            <Head title={`Training time per ${unit}`} />
            <tbody>
              <ChangeRow row={{ ...work, name: "Total" }} scale={longest} format={duration} />
              {[...parts, ...lines.slice(0, allLines ? undefined : LINES_IN_SIGHT)].map((part) => (
                <tr key={part.name}>
                  <th scope="row" class="compare-part">
                    {lines.includes(part) && <span class="muted">By line: </span>}
                    {part.name}
                  </th>
                  <Pair
                    {...part}
                    whole={budget.find(({ label }) => label === part.name)}
                    scale={longest}
                    format={duration}
                  />
                  <td class="compare-change">{difference(part)}</td>
                </tr>
              ))}
              {(step.base ?? step.new) !== null && (
                <ChangeRow
                  row={{ ...step, name: median }}
                  scale={Math.max(longest, longer(step))}
                  format={duration}
                />
              )}
            </tbody>
          </table>
          {lines.length > LINES_IN_SIGHT && (
            <button type="button" class="link" onClick={() => setAllLines(!allLines)}>
              {allLines ? "Show fewer lines" : `Show all ${plural(lines.length, "line")}`}
            </button>
          )}
        </div>
        <div>
          {layers.length ? (
            <table>
              <Head title="Layer, op time per step" />
              <tbody>
                {shown.map((layer) => (
                  <ChangeRow key={layer.name} row={layer} scale={heaviest} format={micros} />
                ))}
              </tbody>
            </table>
          ) : (
            <p class="note">Layers can be compared once both runs have traced steps.</p>
          )}
          {layers.length > LAYERS_IN_SIGHT && (
            <button type="button" class="link" onClick={() => setAll(!all)}>
              {all ? "Show the largest differences" : `Show all ${plural(layers.length, "layer")}`}
            </button>
          )}
        </div>
      </div>
    </section>
  );
}

const mark = ({ approximate }: Pick<Change, "approximate">) => (approximate ? "≈ " : "");

function difference(part: Change): string {
  const more = (part.new ?? 0) - (part.base ?? 0);
  return mark(part) + (more > 0 ? "+" : "") + duration(more);
}

function Head({ title }: { title: string }) {
  return (
    <thead>
      <tr>
        <th scope="col">{title}</th>
        <td class="compare-bars" />
        <th scope="col" class="number">
          Base
        </th>
        <th scope="col" class="number">
          New
        </th>
        <th scope="col" class="compare-change">
          Change
        </th>
      </tr>
    </thead>
  );
}

interface Scaled {
  /** The value of a full bar. */
  scale: number;
  format(value: number): string;
}

type PairProps = Scaled & Pick<Change, "base" | "new" | "approximate"> & { whole?: BudgetChange };

function Pair(props: PairProps) {
  const markOf = (side: "base" | "new") => bound(props.whole?.[`${side}_basis`]) || mark(props);
  const sides = ["base", "new"] as const;
  return (
    <>
      <td class="compare-bars">
        {sides.map((side) => (
          <Bar key={side} parts={[[(props[side] ?? 0) / props.scale, COLORS[side]]]} />
        ))}
      </td>
      {sides.map((side) => (
        <td key={side} class="number">
          {props[side] === null ? "–" : markOf(side) + props.format(props[side])}
        </td>
      ))}
    </>
  );
}

function ChangeRow({ row, ...scaled }: Scaled & { row: Change }) {
  return (
    <tr>
      <th scope="row">
        <Name text={row.name} />
      </th>
      <Pair {...row} {...scaled} />
      <td class="compare-change">
        <span class={`verdict-${row.verdict}`}>
          {row.change !== null && `${change(row.change)} `}
          {VERDICTS[row.verdict]}
        </span>
        {row.low !== null && row.high !== null && (
          <>
            {" "}
            <span class="muted" title="The confidence interval of the change">
              ({change(row.low)} to {change(row.high)})
            </span>
          </>
        )}
      </td>
    </tr>
  );
}
