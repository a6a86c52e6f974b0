/** Lies over a chart: shows the selection, and turns drags, clicks and keys into a new one. */

import { signal } from "@preact/signals";
import type { ComponentChild } from "preact";
import { useRef } from "preact/hooks";
import { useRun } from "../../data/hooks";
import { selected } from "../../lib/fits";
import { clamp, type Range } from "../../lib/range";
import { extent, stopAt, stopsOf } from "../../lib/stops";
import { openSave, reveal, saveRange, select, view } from "../../state/view";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";
import { saveFacts, saveTitle } from "../saves/describe";
import type { Frame } from "./frame";
import { oneStepOf } from "./oneStep";

/** A press that moves less than this, in pixels, is a click. */
const SLACK = 4;

/** Shared, so that both charts show them. */
const pointer = signal<number | null>(null);
const dragged = signal<Range | null>(null);

/** What lies at a pixel: how to describe it, and what a click on it selects. */
export type Probe = (x: number) => { tip: ComponentChild; range: Range; isBucket?: boolean } | null;

interface OverlayProps {
  label: string;
  frame: Frame;
  inset: string;
  probe: Probe;
}

export function Overlay({ label, frame, inset, probe }: OverlayProps) {
  const run = useRun();
  const { saves } = run.overview;
  const anchor = useRef<number | null>(null);

  function xOf(event: PointerEvent): number {
    const { left } = (event.currentTarget as Element).getBoundingClientRect();
    return clamp(event.clientX - left, 0, frame.width);
  }

  const saveAt = (x: number) =>
    saves.find((save) => {
      const range = saveRange(save);
      return range && x >= frame.x(range[0]) - 1 && x <= frame.x(range[1]) + 2;
    });

  function onPointerDown(event: PointerEvent) {
    if (event.button !== 0) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    anchor.current = xOf(event);
  }

  function onPointerMove(event: PointerEvent) {
    const x = xOf(event);
    const from = anchor.current;
    pointer.value = x;
    if (from !== null && (dragged.value || Math.abs(x - from) >= SLACK)) {
      dragged.value = [Math.min(from, x), Math.max(from, x)];
      hideTip();
      return;
    }
    const save = saveAt(x);
    showTip(
      event,
      save ? <Facts title={saveTitle(save)} facts={saveFacts(save)} /> : probe(x)?.tip,
    );
  }

  function onPointerUp(event: PointerEvent) {
    if (anchor.current === null) return;
    const drag = dragged.value;
    const save = saveAt(xOf(event));
    release();
    if (drag) {
      const [from, to] = drag.map(frame.time);
      if (from < to) select([from, to]);
    } else if (save) {
      openSave(save);
      reveal("side");
    } else selectAt(xOf(event));
  }

  async function selectAt(x: number) {
    const found = probe(x);
    const before = view.selection.value;
    const range = found?.isBucket ? await oneStepOf(run, found.range, frame.time(x)) : found?.range;
    if (view.selection.value === before) select(range ?? null);
  }

  function release() {
    anchor.current = null;
    dragged.value = null;
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape") select(null);
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const current = view.selection.value;
    const next = neighbour(frame, current, event.key === "ArrowRight");
    if (!next) return;
    const extend = event.shiftKey && current;
    select(extend ? [Math.min(current[0], next[0]), Math.max(current[1], next[1])] : next);
  }

  const selection = view.selection.value;
  const band = dragged.value ?? selection?.map((time) => clamp(frame.x(time), 0, frame.width));
  return (
    <div
      class="overlay"
      style={{ inset }}
      role="application"
      aria-label={`${label}. Arrow keys select steps, with Shift several; Escape selects none.`}
      tabIndex={0}
      onPointerDown={onPointerDown}
      onPointerMove={onPointerMove}
      onPointerUp={onPointerUp}
      onPointerCancel={release}
      onPointerLeave={() => {
        pointer.value = null;
        hideTip();
      }}
      onKeyDown={onKeyDown}
    >
      {band && (
        <div class="band" style={{ left: `${band[0]}px`, width: `${band[1] - band[0]}px` }} />
      )}
      {pointer.value !== null && <div class="crosshair" style={{ left: `${pointer.value}px` }} />}
    </div>
  );
}

/** The traced step after or before `current`; any step, in a run without traces. */
function neighbour({ steps }: Frame, current: Range | null, forwards: boolean): Range | undefined {
  const traced = stopsOf(steps.traced).filter(({ start, end }) => start < end);
  const stops = traced.length
    ? traced.map(extent)
    : steps.start.map((start, i): Range => [start, steps.end[i]]);
  const on = stopAt(traced, current);
  if (on && selected([on], current)) return stops[traced.indexOf(on) + (forwards ? 1 : -1)];
  const outside = ([from, to]: Range) => {
    const at = (from + to) / 2;
    return from < to && (!current || (forwards ? at > current[1] : at < current[0]));
  };
  return forwards ? stops.find(outside) : stops.findLast(outside);
}
