/** The timeline's header: where it is, and the ways to move and regroup it. */

import { useMemo } from "preact/hooks";
import type { TracedStep } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { times } from "../../lib/axis";
import { length } from "../../lib/range";
import { stopAt, stopsOf } from "../../lib/stops";
import { count, duration, instant } from "../../lib/units";
import { update, view } from "../../state/view";
import { Chip, Name, SearchBox, Segmented } from "../../ui/controls";
import { IconButton } from "../../ui/Icon";
import type { Camera } from "./camera";
import { findNext, goToStep, outcome, sought, wanted } from "./moves";

const ZOOM_STEP = 2.5;

export function Controls({ camera }: { camera: Camera }) {
  const run = useRun();
  const { search } = sought();
  const op = view.op.value;
  const find = (backwards: boolean) =>
    findNext(run, () => times(camera.axis, camera.range.peek()), backwards);
  const said = outcome.value;
  const traced = useAnswer("traced_steps", {}).data;
  const stops = useMemo(() => stopsOf(traced ?? []), [traced]);

  return (
    <header>
      <h2>Timeline</h2>
      <Whereabouts camera={camera} />
      <span class="spacer" />
      <span class="control">
        {said && <output class={said.failed ? "alarming" : "muted"}>{said.text}</output>}
        {op ? (
          <Chip clear="Clear the op" onClear={() => update({ op: null })}>
            <Name text={op.op} full={`${op.op} in ${op.row}`} />
          </Chip>
        ) : (
          <SearchBox
            label="Search ops"
            value={view.search}
            onKeyDown={(event) => event.key === "Enter" && sought().search && find(event.shiftKey)}
          />
        )}
        {(search || op) && (
          <>
            <IconButton icon="previous" label="Previous match" onClick={() => find(true)} />
            <IconButton icon="chevron" label="Next match" onClick={() => find(false)} />
          </>
        )}
      </span>
      {stops.length > 0 && (
        <span class="control stepper">
          <IconButton
            icon="previous"
            label="Previous traced step"
            onClick={() => goToStep(stops, true)}
          />
          <StepName stops={stops} />
          <IconButton
            icon="chevron"
            label="Next traced step"
            onClick={() => goToStep(stops, false)}
          />
        </span>
      )}
      <span class="control stepper">
        <IconButton icon="minus" label="Zoom out" onClick={() => camera.zoom(ZOOM_STEP, 0.5)} />
        <button type="button" onClick={() => update({ viewport: null })}>
          {view.selection.value ? "Selection" : "Whole run"}
        </button>
        <IconButton icon="plus" label="Zoom in" onClick={() => camera.zoom(1 / ZOOM_STEP, 0.5)} />
      </span>
      <label class="control">
        <input
          type="checkbox"
          checked={view.fold.value}
          disabled={run.overview.busy.length === 0}
          onChange={(event) => update({ fold: event.currentTarget.checked })}
        />
        Fold idle gaps
      </label>
      {!run.source.frozen && (
        <Segmented
          label="Lanes by"
          value={view.lanes}
          options={[
            ["device", "By device"],
            ["layer", "By layer"],
          ]}
        />
      )}
    </header>
  );
}

function StepName({ stops }: { stops: TracedStep[] }) {
  const stop = stopAt(stops, wanted());
  const place = stop && `Traced step ${count(stops.indexOf(stop) + 1)} of ${count(stops.length)}`;
  return (
    <span class="step-name" title={place}>
      {stop ? `Step ${count(stop.number)}` : "Traced step"}
    </span>
  );
}

function Whereabouts({ camera }: { camera: Camera }) {
  const shown = times(camera.axis, camera.range.value);
  return (
    <span class="whereabouts muted">
      {duration(length(shown))} from {instant(shown[0], length(shown) / 100)}
    </span>
  );
}
