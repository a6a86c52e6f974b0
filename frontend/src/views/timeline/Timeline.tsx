/** One timeline, from the whole run down to one op. */

import { computed } from "@preact/signals";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type * as api from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { foldedAxis, PLAIN_AXIS } from "../../lib/axis";
import { theme } from "../../state/host";
import { view } from "../../state/view";
import { Prose, useSettled } from "../../ui/controls";
import { useSize } from "../../ui/measure";
import { Failure, Panel } from "../../ui/Panel";
import { Controls } from "./Controls";
import { coverage, makeCamera } from "./camera";
import { Lanes } from "./Lanes";
import { SelectedSpan } from "./SpanFacts";
import { buildScene, type Track } from "./scene";

const NO_LANES: api.Timeline = { lanes: [], strings: [], counters: [], note: null };

export function Timeline() {
  const { source, overview, palette } = useRun();
  const { busy, duration_s } = overview;
  const canvas = useRef<HTMLCanvasElement>(null);
  const { width } = useSize(canvas);
  const fold = view.fold.value;
  const camera = useMemo(
    () => makeCamera(fold ? foldedAxis(busy, duration_s) : PLAIN_AXIS, duration_s),
    [fold, busy, duration_s],
  );

  // As text, so that this panel renders when the request changes, and not on each frame of a pan.
  const request = useMemo(
    () =>
      computed(() => {
        if (source.frozen) return JSON.stringify({ resolution: 0 });
        return JSON.stringify(width ? coverage(camera.axis, camera.range.value, width) : null);
      }),
    [camera, width],
  );
  const covered: ReturnType<typeof coverage> | null = JSON.parse(request.value);
  const search = useSettled(view.search.value.trim());
  const op = view.op.value;
  const layer = search || op ? null : view.layer.value; // what the user asked for last lights up
  const lit = { layer, search, ...op };
  const {
    data = NO_LANES,
    asked,
    error,
  } = useAnswer("timeline", covered && { ...covered, group: view.lanes.value, ...lit });
  const look = { palette, theme: theme.value, stepKind: overview.steps.kind ?? "" };
  // Lanes stay while the user pans and zooms; another grouping lays them out anew.
  const laidOut = useMemo(() => ({ tracks: [] as Track[] }), [asked?.group]);
  const scene = useMemo(() => {
    const built = buildScene(data, camera.axis, look, laidOut.tracks);
    laidOut.tracks = built.tracks;
    return built;
  }, [data, camera, palette, look.theme]);

  const span = useAnswer("span", view.span.value);
  const selected = span.data ?? null;
  // The pointer gets the span's current id, and the start and name that outlast the id.
  useEffect(() => {
    if (!selected || span.asked !== view.span.value) return;
    if (span.asked.id === selected.id && span.asked.start !== null) return;
    view.span.value = { id: selected.id, start: selected.start, name: selected.name };
  }, [selected]);
  return (
    <Panel name="timeline" label="Timeline">
      <Controls camera={camera} />
      <Failure error={error ?? span.error} />
      <Lanes
        scene={scene}
        camera={camera}
        selected={selected}
        highlight={JSON.stringify([
          asked?.group,
          asked?.layer,
          asked?.search,
          asked?.op,
          asked?.row,
        ])}
        canvas={canvas}
        width={width}
      />
      {selected && <SelectedSpan span={selected} />}
      <p class="note timeline-note">
        <span>{data.note && <Prose text={data.note} />}</span>
        <span>
          Wheel or <kbd>W</kbd> <kbd>S</kbd> to zoom · drag or <kbd>A</kbd> <kbd>D</kbd> to pan ·
          click a step or an op
        </span>
      </p>
    </Panel>
  );
}
