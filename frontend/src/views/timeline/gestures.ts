/** Turns the wheel, drags and W/A/S/D over the timeline into moves of its camera. */

import type { Camera } from "./camera";

export interface Gestures {
  camera: Camera;
  /** The pointer rests on the canvas, or has left it or begun to drag (null). */
  hover(event: PointerEvent | null): void;
  click(event: PointerEvent): void;
  /** Any other key. Returns whether it had a meaning. */
  key(key: string): boolean;
}

/** A press that moves less than this, in pixels, is a click. */
const SLACK = 4;
const ZOOM_PER_WHEEL_PIXEL = 0.003;
const WHEEL_LINE = 30;
/** For this long after the page scrolled, the wheel goes on scrolling it. */
const SCROLL_GRACE_MS = 250;

/** By their place on the keyboard: e-folds of zoom, and widths of pan, in a second. */
const HELD_KEYS: Record<string, { zoom: number; pan: number }> = {
  KeyW: { zoom: -3.5, pan: 0 },
  KeyS: { zoom: 3.5, pan: 0 },
  KeyA: { zoom: 0, pan: -1.1 },
  KeyD: { zoom: 0, pan: 1.1 },
};
/** A tap moves as far as holding the key for this many seconds. */
const TAP = 0.07;

const isTyping = (target: EventTarget | null) =>
  target instanceof HTMLInputElement || target instanceof HTMLSelectElement;

/** Listens until the returned function is called. `current` gives the latest handlers. */
export function listen(canvas: HTMLCanvasElement, scroller: HTMLElement, current: () => Gestures) {
  const listening = new AbortController();
  const options = { signal: listening.signal };
  /** Where the pointer is along the canvas, from 0 to 1; null if it is elsewhere. */
  let pivot: number | null = null;
  let press: { x: number; y: number; dragging: boolean } | null = null;
  let wheeledElsewhere = -Infinity;
  const held = new Set<string>();

  function along({ clientX }: MouseEvent): number {
    const { left, width } = canvas.getBoundingClientRect();
    return (clientX - left) / width;
  }

  function onWheel(event: WheelEvent) {
    const { camera, hover } = current();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE;
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const passing = event.target !== canvas || event.timeStamp - wheeledElsewhere < SCROLL_GRACE_MS;
    if (passing) wheeledElsewhere = event.timeStamp;
    if (passing || (!sideways && !event.ctrlKey && event.deltaY > 0 && camera.showsAll())) return;
    event.preventDefault();
    hover(null);
    // A pinch on a touchpad comes as a wheel with Ctrl, in far smaller steps.
    const speed = ZOOM_PER_WHEEL_PIXEL * (event.ctrlKey && Math.abs(event.deltaY) < 50 ? 4 : 1);
    if (sideways) camera.pan(((event.deltaX || event.deltaY) * unit) / canvas.clientWidth);
    else camera.zoom(Math.exp(event.deltaY * unit * speed), along(event));
  }

  function onPointerDown(event: PointerEvent) {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    press = { x: event.clientX, y: event.clientY, dragging: false };
  }

  function onPointerMove(event: PointerEvent) {
    pivot = along(event);
    if (!press) return current().hover(event);
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    if (!press.dragging && Math.hypot(dx, dy) < SLACK) return;
    press = { x: event.clientX, y: event.clientY, dragging: true };
    current().hover(null);
    current().camera.pan(-dx / canvas.clientWidth);
    scroller.scrollTop -= dy;
  }

  function onPointerEnd(event: PointerEvent) {
    if (event.type === "pointerup" && press && !press.dragging) current().click(event);
    press = null;
  }

  function onPointerLeave() {
    pivot = null;
    current().hover(null);
  }

  function move(code: string, seconds: number) {
    const { zoom, pan } = HELD_KEYS[code];
    if (zoom) current().camera.zoom(Math.exp(zoom * seconds), pivot ?? 0.5);
    else current().camera.pan(pan * seconds);
  }

  function glide(code: string, since: number) {
    requestAnimationFrame((now) => {
      if (!held.has(code) || listening.signal.aborted) return;
      move(code, Math.max(0, Math.min(now - since, 50)) / 1000);
      glide(code, now);
    });
  }

  function onKeyDown(event: KeyboardEvent) {
    if (isTyping(event.target) || event.ctrlKey || event.metaKey || event.altKey) return;
    const focused = event.target === scroller;
    const inPanel = scroller.closest("section")?.contains(event.target as Node);
    if (event.code in HELD_KEYS && (inPanel || pivot !== null)) {
      event.preventDefault();
      if (held.has(event.code)) return;
      held.add(event.code);
      current().hover(null);
      move(event.code, TAP);
      glide(event.code, performance.now());
    } else if (focused && current().key(event.key)) event.preventDefault();
  }

  canvas.addEventListener("wheel", onWheel, { ...options, passive: false });
  addEventListener("wheel", (event) => event.target !== canvas && onWheel(event), options);
  canvas.addEventListener("pointerdown", onPointerDown, options);
  canvas.addEventListener("pointermove", onPointerMove, options);
  canvas.addEventListener("pointerup", onPointerEnd, options);
  canvas.addEventListener("pointercancel", onPointerEnd, options);
  canvas.addEventListener("pointerleave", onPointerLeave, options);
  // Keys reach a frame only while it has the focus.
  canvas.addEventListener("pointerenter", () => document.hasFocus() || window.focus(), options);
  addEventListener("keydown", onKeyDown, options);
  addEventListener("keyup", (event) => held.delete(event.code), options);
  addEventListener("blur", () => held.clear(), options);
  return () => listening.abort();
}
