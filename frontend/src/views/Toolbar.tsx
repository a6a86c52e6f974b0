/** The bar that stays in sight: which run, what is selected in it, and the download. */

import { useEffect, useRef, useState } from "preact/hooks";
import { useRun, useSelection } from "../data/hooks";
import { layerColor } from "../lib/palette";
import { length, type Range } from "../lib/range";
import { count, duration, instant, stepRange } from "../lib/units";
import { compareWith, openRank, openRun, select, toggleLayer, update, view } from "../state/view";
import { Chip, Name, Swatch } from "../ui/controls";
import { Download } from "./Download";

export function RunPickers(props: { runs: string[]; run: string; inReport: boolean }) {
  const { runs, run } = props;
  const base = view.base.value;
  const options = (names: string[], chosen: string | null) =>
    (chosen === null || names.includes(chosen) ? names : [chosen, ...names]).map((name) => (
      <option key={name} value={name}>
        {name}
      </option>
    ));

  function toggleTable() {
    update({ runs: !view.runs.value });
    scrollTo(0, 0);
  }

  return (
    <div class="toolbar toolbar-runs">
      {props.inReport && <b class="toolbar-title">Step Time report</b>}
      <label for="run">Run</label>
      <select id="run" value={run} onChange={(event) => openRun(event.currentTarget.value)}>
        {options(runs, run)}
      </select>
      {!props.inReport && runs.length > 1 && (
        <>
          <label for="base">Compare with</label>
          <select
            id="base"
            value={base ?? ""}
            onChange={(event) => compareWith(event.currentTarget.value || null)}
          >
            <option value="">none</option>
            {options(
              runs.filter((name) => name !== run),
              base,
            )}
          </select>
        </>
      )}
      {!props.inReport && view.rank.value !== null && (
        <Chip clear="Show all ranks" onClear={() => openRank(null)}>
          Rank {view.rank.value}
        </Chip>
      )}
      {runs.length > 1 && (
        <button type="button" class="button" aria-expanded={view.runs.value} onClick={toggleTable}>
          All {count(runs.length)} runs
        </button>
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
          <Name text={layer} />
        </Chip>
      )}
      <Live />
      <Download />
    </div>
  );
}

function SelectionChip({ selection }: { selection: Range }) {
  const { steps } = useRun().overview;
  const { first = null, last = null, steps: selected = steps } = useSelection().data ?? {};
  const kind = selected.kind === steps.kind ? "" : ` (${selected.kind})`;
  const seconds = length(selection);
  return (
    <Chip clear="Clear the selection" onClear={() => select(null)}>
      <output class="clipped" aria-label="Selection">
        {first !== null && last !== null
          ? stepRange(first, last) + kind
          : `From ${instant(selection[0], seconds / 10)}`}
        <span class="muted"> · {duration(seconds)}</span>
      </output>
    </Chip>
  );
}

/** How long plain logs count as live after they last grew. A recorder says when it ends. */
const LIVE_MS = 30_000;

function Live() {
  const { duration_s, progress, saves, recorded, live } = useRun().overview;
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
  if (!running) return (recorded ? live : grew) ? <output class="live">Live</output> : null;
  return (
    <output class="live live-saving">
      {running.kind === "save" ? "Saving" : "Loading"} for {duration(running.duration_s ?? 0)}
    </output>
  );
}
