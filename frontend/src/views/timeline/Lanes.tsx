/** The lanes: their labels, and the canvas beside them, which is painted outside Preact's renders. */

import { effect, useSignal } from "@preact/signals";
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { SpanDetail } from "../../api";
import { useRun } from "../../data/hooks";
import { laneName, withoutSharedStart } from "../../lib/names";
import { clamp, largest, lastAtMost, length, middle, padded, type Range } from "../../lib/range";
import { bytes } from "../../lib/units";
import { theme } from "../../state/host";
import { openSave, reveal, select, update, view } from "../../state/view";
import { Name } from "../../ui/controls";
import { useSize } from "../../ui/measure";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";
import type { Camera } from "./camera";
import { type Gestures, listen } from "./gestures";
import { goToSpan } from "./moves";
import { depthOf, paint, trackOf } from "./paint";
import { ItemTip } from "./SpanFacts";
import * as scenes from "./scene";

/** How near the pointer must be to a span, in pixels. */
const REACH = 3;

interface LanesProps {
  scene: scenes.Scene;
  camera: Camera;
  selected: SpanDetail | null;
  /** Changes whenever other spans are lit up. */
  highlight: string;
  canvas: RefObject<HTMLCanvasElement | null>;
  width: number;
}

export function Lanes({ scene, camera, selected, highlight, canvas, width }: LanesProps) {
  const run = useRun();
  const scroller = useRef<HTMLDivElement>(null);
  const { height } = useSize(scroller);
  const scrollTop = useSignal(0);
  const hovered = useSignal<scenes.Item | null>(null);

  useLayoutEffect(() => {
    const element = canvas.current;
    const ctx = element?.getContext("2d", { alpha: false });
    if (!element || !ctx || !width || !height) return;
    let frame = 0;
    let first = true;
    const stop = effect(() => {
      const picture = {
        ...{ scene, selected, width, height, axis: camera.axis, range: camera.range.value },
        ...{ scrollTop: scrollTop.value, hovered: hovered.value },
        ...{ theme: theme.value, selection: view.selection.value },
      };
      const draw = () => {
        const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
        if (element.width !== pixels[0] || element.height !== pixels[1]) {
          [element.width, element.height] = pixels;
        }
        ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
        paint(ctx, picture);
      };
      cancelAnimationFrame(frame);
      if (first) draw();
      else frame = requestAnimationFrame(draw);
      first = false;
    });
    return () => {
      stop();
      cancelAnimationFrame(frame);
    };
  }, [scene, camera, selected, width, height]);

  // A span that a search or a link led to may lie on a lane that is scrolled out of sight.
  const selectedTrack = selected && trackOf(scene, selected);
  useEffect(() => {
    if (!selected || !selectedTrack || !scroller.current) return;
    const top = scenes.rowTop(selectedTrack, depthOf(selectedTrack, selected));
    const bounds: Range = [top + 2 * scenes.ROW - height, top - scenes.RULER - scenes.ROW];
    scroller.current.scrollTop = clamp(scroller.current.scrollTop, ...bounds);
  }, [selected?.id, selectedTrack?.top, height]);

  useEffect(() => {
    const lit = scene.tracks.filter(({ lane }) => lane.match?.includes(true));
    const seen = scrollTop.value + scenes.RULER;
    const inSight = lit.some(
      ({ top }) => top >= seen && top + scenes.ROW <= scrollTop.value + height,
    );
    if (lit.length && !inSight) scroller.current?.scrollTo({ top: lit[0].top - height / 3 });
  }, [highlight]);

  function locate({ offsetX, offsetY }: PointerEvent) {
    const range = camera.range.value;
    const pixel = length(range) / width;
    const position = range[0] + offsetX * pixel;
    const y = offsetY < scenes.RULER ? -1 : offsetY + scrollTop.value;
    return { position, y, item: scenes.itemAt(scene, position, y, REACH * pixel) };
  }

  function hover(event: PointerEvent | null) {
    const spot = event && locate(event);
    const item = spot?.item ?? null;
    if (item?.track !== hovered.value?.track || item?.i !== hovered.value?.i) hovered.value = item;
    if (!event || !spot) return hideTip();
    if (item) return showTip(event, <ItemTip run={run} item={item} strings={scene.strings} />);
    const counter = scenes.placedAt(scene.counters, spot.y);
    const size = counter?.bytes[lastAtMost(counter.at, spot.position)];
    if (!counter || size === undefined) return hideTip();
    showTip(event, <Facts title={counter.label} facts={[["In use", bytes(size)]]} />);
  }

  function choose({ track: { lane }, i }: scenes.Item) {
    const start = lane.count[i] === 1 ? lane.start[i] : null;
    update({ span: { id: lane.span[i], start, name: scene.strings[lane.name[i]] } });
  }

  function click(event: PointerEvent) {
    const { item } = locate(event);
    hover(null);
    if (!item) return update({ span: null });
    const { lane } = item.track;
    const extent: Range = [lane.start[item.i], lane.start[item.i] + lane.duration[item.i]];
    const save = run.overview.saves.find(
      ({ id }) => lane.kind === "saves" && id === lane.span[item.i],
    );
    if (lane.kind === "steps" && length(extent) > 0) select(extent);
    else if (lane.count[item.i] > 1) update({ viewport: padded(extent, 0.5) });
    else if (save) {
      openSave(save);
      reveal("side");
    } else if (scenes.isSpan(item)) choose(item);
  }

  function key(name: string): boolean {
    const action = {
      ArrowLeft: () => step(-1, 0),
      ArrowRight: () => step(1, 0),
      ArrowUp: () => step(0, -1),
      ArrowDown: () => step(0, 1),
      f: () => selected && goToSpan(selected),
      "0": () => update({ viewport: null }),
      Escape: () => update({ span: null }),
    }[name];
    action?.();
    return action !== undefined;
  }

  /** Selects the neighbouring span; at first, the topmost one near the middle. */
  function step(right: number, down: number) {
    const range = camera.range.value;
    const at = scenes.itemOfSpan(scene, view.span.value?.id ?? null);
    const centre = ({ track, i }: scenes.Item) => middle([track.from[i], track.to[i]]);
    let next: scenes.Item | null;
    if (!at) next = scenes.acrossRows(scene, middle(range), 0, 1);
    else if (right) next = scenes.alongRow(at, right);
    else {
      const top = scenes.rowTop(at.track, at.track.lane.depth[at.i]);
      next = scenes.acrossRows(scene, centre(at), top, down);
    }
    if (!next || !scenes.isSpan(next)) return;
    choose(next);
    const outside = next.track.to[next.i] < range[0] || next.track.from[next.i] > range[1];
    if (outside) camera.pan((centre(next) - middle(range)) / length(range));
  }

  const gestures = useRef<Gestures>({ camera, hover, click, key });
  gestures.current = { camera, hover, click, key };
  useEffect(() => {
    if (!canvas.current || !scroller.current) return;
    return listen(canvas.current, scroller.current, () => gestures.current);
  }, []);

  // It only grows, so that the page stays still while lanes come and go under a zoom.
  const needed = useRef(0);
  needed.current = Math.max(needed.current, scene.height + 8);

  const everyLabel = [...scene.headings, ...scene.tracks, ...scene.counters].map(({ label }) =>
    laneName(label),
  );
  const shorten = withoutSharedStart(everyLabel);
  const name = (label: string) => <Name text={shorten(laneName(label))} full={label} />;
  const letters = largest(everyLabel.map((label) => shorten(label).length));

  const box = ({ top, height }: scenes.Placed) => ({ top: `${top}px`, height: `${height}px` });
  return (
    <div
      class="lanes"
      style={{ "--needed": `${needed.current}px`, "--letters": letters }}
      role="application"
      aria-label="Lanes. W and S zoom, A and D pan, arrow keys select a span, F zooms to it."
      tabIndex={0}
      ref={scroller}
      onScroll={(event) => {
        scrollTop.value = event.currentTarget.scrollTop;
      }}
    >
      <div class="lane-labels" style={{ height: `${scene.height}px` }}>
        <div class="lane-corner" />
        {scene.headings.map((heading) => (
          <div key={heading.top} class="lane-heading" style={box(heading)}>
            {name(heading.label)}
          </div>
        ))}
        {scene.tracks.map((track) => (
          <div key={track.lane.id} class="lane-label" style={box(track)}>
            {name(track.label)}
          </div>
        ))}
        {scene.counters.map((counter) => (
          <div key={counter.label} class="lane-label" style={box(counter)}>
            {name(counter.label)}
            <small>up to {bytes(counter.peak)}</small>
          </div>
        ))}
      </div>
      <canvas ref={canvas} style={{ height: `${height}px` }} />
    </div>
  );
}
