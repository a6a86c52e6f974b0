/** Time by layer and step time, over one axis. */

import { useMemo, useRef } from "preact/hooks";
import type { Overview } from "../../api";
import { useAnswer, useRun, useSelection } from "../../data/hooks";
import { stretch } from "../../data/source";
import { confined, padded, type Range } from "../../lib/range";
import { count, duration, perSecond, plural } from "../../lib/units";
import { update, view } from "../../state/view";
import { Prose, Segmented } from "../../ui/controls";
import { useSize } from "../../ui/measure";
import { Failure, Hints, Nothing, Panel } from "../../ui/Panel";
import { EpochPicker } from "./EpochPicker";
import { Epochs } from "./Epochs";
import { afterStartUp, beforeLongTail, MARGIN, makeFrame } from "./frame";
import { LayerChart } from "./LayerChart";
import { StepChart } from "./StepChart";

/** About one for every three pixels: finer would only draw noise. */
const POINTS = 400;

export function Charts() {
  const { overview } = useRun();
  const body = useRef<HTMLDivElement>(null);
  const width = useSize(body).width - MARGIN.left - MARGIN.right;
  const whole: Range = [0, overview.duration_s];
  const { data, asked, error } = useAnswer("steps", {
    ...stretch(view.zoom.value),
    points: POINTS,
  });
  // Where only traced steps have times, they would huddle in a corner of a time axis.
  const axis = view.axis.value ?? (overview.steps.basis === "traced" ? "step" : "time");
  const byStep = axis === "step";
  const start = asked?.from ?? (data && !byStep ? afterStartUp(data, overview) : 0);
  const shown: Range = [
    start,
    asked?.to ?? (data ? beforeLongTail(data, overview, start) : whole[1]),
  ];
  const frame = useMemo(
    () => (data && width > 0 ? makeFrame(data, shown, byStep, width) : null),
    [data, byStep, width, ...shown],
  );
  const selection = view.selection.value;
  const hasSteps = overview.steps.count > 0 || overview.steps.traced > 0;
  const hasLayers = overview.steps.traced > 0;
  const controls = (
    <>
      {selection && (
        <button
          type="button"
          class="link"
          onClick={() => update({ zoom: confined(padded(selection, 0.1), whole) })}
        >
          Zoom to selection
        </button>
      )}
      {view.zoom.value && (
        <button type="button" class="link" onClick={() => update({ zoom: null })}>
          Zoom out
        </button>
      )}
      {hasSteps && !selection && <span class="muted drag-hint">Drag to select steps</span>}
      <EpochPicker />
      {hasSteps && (
        <Segmented
          label="Axis"
          value={view.axis}
          shown={axis}
          options={[
            ["time", "Time"],
            ["step", "Step"],
          ]}
        />
      )}
    </>
  );
  return (
    <Panel name="steps" label="Steps over the run">
      {hasLayers && <LayerChart frame={frame}>{controls}</LayerChart>}
      <header>
        <h2>Step time</h2>
        {hasSteps && <Statistics />}
        <span class="spacer" />
        {!hasLayers && controls}
      </header>
      <Failure error={error} />
      <div ref={body} class={hasSteps && !frame ? "chart-pending" : undefined}>
        {frame && hasSteps && <StepChart frame={frame} labelSaves={!hasLayers} />}
        <Epochs />
        {!hasLayers && <Hints topic="traces" />}
        {!hasLayers && <Hints topic="layers" />}
        {hasSteps ? (
          <Hints topic="steps" />
        ) : (
          <Nothing title={withoutSteps(overview)} topic="steps" />
        )}
      </div>
    </Panel>
  );
}

/** Plain logs count as live for this many seconds after their last event. */
const RECENT = 120;

function withoutSteps({ live, recorded, origin, duration_s, logged_epochs }: Overview): string {
  if (logged_epochs.length) return "These logs have times for epochs, but not for single steps.";
  const isRecent = !recorded && Date.now() / 1000 - ((origin ?? 0) + duration_s) < RECENT;
  if (live) return "The run has started. Waiting for its first step…";
  return isRecent
    ? "The run has just started, and has logged no step yet."
    : "No step times were found.";
}

function Statistics() {
  const { source: from, overview } = useRun();
  const { data } = useSelection();
  const selected = from.frozen ? undefined : data?.steps;
  const stats = selected ?? overview.steps;
  const { kind, count: steps, traced, median_s, p95_s, basis, source } = stats;
  const { batch_size, examples_per_s, tokens_per_s, next_1000_steps_s } = stats;
  const several = !selected && overview.fits.length > 1;
  const about = basis === "estimated" ? "≈ " : "";
  return (
    <p class="statistics" title={source}>
      {view.selection.value && <span>{selected ? "In the selection" : "Whole run"}</span>}
      {median_s !== null && (
        <span>
          median <b>{about + duration(median_s)}</b>
        </span>
      )}
      {p95_s !== null && steps > 1 && <span>95th percentile {about + duration(p95_s)}</span>}
      {stats.with_input_s !== null && (
        <span title="The median of a step and the wait for its batch">
          with input <b>{about + duration(stats.with_input_s)}</b>
        </span>
      )}
      <span>
        {plural(steps, kind && kind !== "other" ? `${kind} step` : "step")}, {count(traced)} traced
      </span>
      {batch_size !== null && <span>batch size {count(batch_size)}</span>}
      {examples_per_s !== null && <span>{perSecond(examples_per_s)} examples/s</span>}
      {tokens_per_s !== null && <span>{perSecond(tokens_per_s)} tokens/s</span>}
      {next_1000_steps_s !== null && (
        <span title="With evaluations, saves and all else between steps, and without start-up">
          1,000 more steps ≈ {duration(next_1000_steps_s)}
        </span>
      )}
      {several && <span>over all fits</span>}
      {basis !== "measured" && (
        <span>
          <Prose text={source} />
        </span>
      )}
    </p>
  );
}
