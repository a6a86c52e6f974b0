/** The bar that stays in sight: which run, what is selected in it, and the download. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import type { StepSeries } from "../api";
import { useAnswer, useRun } from "../data/hooks";
import { stretch } from "../data/source";
import { layerColor } from "../lib/palette";
import { length, type Range } from "../lib/range";
import { count, duration, instant, stepRange } from "../lib/units";
import { openRun, select, toggleLayer, update, view } from "../state/view";
import { Chip, SearchBox, Swatch } from "../ui/controls";
import { Download } from "./Download";

/** With more runs than this, the pickers get a filter. */
const FEW_RUNS = 20;

export function RunPickers(props: { runs: string[]; run: string; inReport: boolean }) {
  const { runs, run } = props;
  const base = view.base.value;
  const filter = useSignal("");
  const matching = runs.filter((name) => name.toLowerCase().includes(filter.value.toLowerCase()));
  const options = (names: string[], chosen: string | null) =>
    (chosen === null || names.includes(chosen) ? names : [chosen, ...names]).map((name) => (
      <option key={name} value={name}>
        {name}
      </option>
    ));
  return (
    <div class="toolbar toolbar-runs">
      {props.inReport && <b class="toolbar-title">Step Time report</b>}
      <label for="run">Run</label>
      <select id="run" value={run} onChange={(event) => openRun(event.currentTarget.value)}>
        {options(matching, run)}
      </select>
      {!props.inReport && runs.length > 1 && (
        <>
          <label for="base">Compare with</label>
          <select
            id="base"
            value={base ?? ""}
            onChange={(event) => update({ base: event.currentTarget.value || null })}
          >
            <option value="">none</option>
            {options(
              matching.filter((name) => name !== run),
              base,
            )}
          </select>
        </>
      )}
      {runs.length > FEW_RUNS && (
        <SearchBox
          label={`Filter ${count(runs.length)} runs`}
          value={filter}
          onKeyDown={({ key }) => key === "Enter" && matching.length && openRun(matching[0])}
        />
      )}
    </div>
  );
}

export function RunTools() {
  const { palette } = useRun();
  const selection = view.selection.value;
  const layer = view.layer.value;
  return (
    <div class="toolbar toolbar-tools">
      {selection && <SelectionChip selection={selection} />}
      {layer !== null && (
        <Chip clear="Clear the layer" onClear={() => toggleLayer(layer)}>
          <Swatch color={layerColor(palette, layer)} />
          <span class="clipped">{layer}</span>
        </Chip>
      )}
      <Live />
      <Download />
    </div>
  );
}

/** The lowest and highest of the steps that lie mostly in `range`. A restart goes back. */
function numbersWithin(steps: StepSeries, range: Range): [first: number, last: number] | null {
  const mostly = (start: number, end: number) =>
    Math.min(end, range[1]) - Math.max(start, range[0]) >= (end - start) / 2;
  const inside = (_: number, i: number) => mostly(steps.start[i], steps.end[i]);
  const [firsts, lasts] = [steps.first.filter(inside), steps.last.filter(inside)];
  if (firsts.length) return [Math.min(...firsts), Math.max(...lasts)];
  const traced = steps.traced.filter((step) => mostly(step.start, step.end));
  return traced.length ? [traced[0].number, traced[traced.length - 1].number] : null;
}

function SelectionChip({ selection }: { selection: Range }) {
  const steps = useAnswer("steps", { ...stretch(selection), points: 1000 }).data;
  const numbers = steps && numbersWithin(steps, selection);
  const seconds = length(selection);
  return (
    <Chip clear="Clear the selection" onClear={() => select(null)}>
      <output class="clipped" aria-label="Selection">
        {numbers ? stepRange(...numbers) : `From ${instant(selection[0], seconds / 10)}`}
        <span class="muted"> · {duration(seconds)}</span>
      </output>
    </Chip>
  );
}

/** How long a run counts as live after it last grew. */
const LIVE_MS = 30_000;

function Live() {
  const { duration_s, progress, saves } = useRun().overview;
  const [grew, setGrew] = useState(false);
  const known = useRef<number | null>(null);
  useEffect(() => {
    if (progress) return;
    if (known.current !== null && duration_s > known.current) setGrew(true);
    known.current = duration_s;
    const timer = setTimeout(() => setGrew(false), LIVE_MS);
    return () => clearTimeout(timer);
  }, [duration_s, progress === null]);

  const running = saves.find((save) => save.state === "running");
  if (!running) return grew ? <output class="live">Live</output> : null;
  return (
    <output class="live live-saving">
      {running.kind === "save" ? "Saving" : "Loading"} for {duration(running.duration_s ?? 0)}
    </output>
  );
}
