/** The timeline's header: where it is, and the ways to move and regroup it. */

import type { SpanDetail } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { times } from "../../lib/axis";
import { length } from "../../lib/range";
import { duration, instant } from "../../lib/units";
import { update, view } from "../../state/view";
import { Chip, Name, SearchBox, Segmented } from "../../ui/controls";
import { IconButton } from "../../ui/Icon";
import type { Camera } from "./camera";
import { findSpan, goToStep, outcome, searchKey } from "./moves";

const ZOOM_STEP = 2.5;

export function Controls({ camera, selected }: { camera: Camera; selected: SpanDetail | null }) {
  const run = useRun();
  const shown = () => times(camera.axis, camera.range.peek());
  const search = view.search.value;
  const op = view.op.value;
  const find = (backwards: boolean) =>
    findSpan(run, { after: selected?.start ?? shown()[0], id: selected?.id, backwards });
  const said = outcome.value?.search === searchKey() ? outcome.value : null;
  const hasTraces = useAnswer("neighbour", { at: 0, backwards: false }).data;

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
            onKeyDown={(event) =>
              event.key === "Enter" && view.search.value && find(event.shiftKey)
            }
          />
        )}
        {(search || op) && (
          <>
            <IconButton icon="previous" label="Previous match" onClick={() => find(true)} />
            <IconButton icon="chevron" label="Next match" onClick={() => find(false)} />
          </>
        )}
      </span>
      {hasTraces && (
        <span class="control stepper">
          <IconButton
            icon="previous"
            label="Previous traced step"
            onClick={() => goToStep(run, shown(), true)}
          />
          Traced step
          <IconButton
            icon="chevron"
            label="Next traced step"
            onClick={() => goToStep(run, shown(), false)}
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

function Whereabouts({ camera }: { camera: Camera }) {
  const shown = times(camera.axis, camera.range.value);
  return (
    <span class="whereabouts muted">
      {duration(length(shown))} from {instant(shown[0], length(shown) / 100)}
    </span>
  );
}
