/** The one tooltip, which follows the pointer over charts and canvases. */

import { signal } from "@preact/signals";
import { type ComponentChild, Fragment } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const GAP = 14;

const tip = signal<{ x: number; y: number; content: ComponentChild } | null>(null);

export function showTip(at: { clientX: number; clientY: number }, content: ComponentChild): void {
  tip.value = content ? { x: at.clientX, y: at.clientY, content } : null;
}

export function hideTip(): void {
  tip.value = null;
}

export function Tooltip() {
  const box = useRef<HTMLDivElement>(null);
  const shown = tip.value;
  useLayoutEffect(() => {
    if (!shown || !box.current) return;
    const { offsetWidth, offsetHeight, style } = box.current;
    const place = (at: number, size: number, room: number) =>
      Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
    const { clientWidth, clientHeight } = document.documentElement;
    const left = place(shown.x, offsetWidth, clientWidth);
    const top = place(shown.y, offsetHeight, Math.min(clientHeight, innerHeight));
    style.translate = `${left}px ${top}px`;
  });
  useLayoutEffect(() => {
    addEventListener("scroll", hideTip, true);
    return () => removeEventListener("scroll", hideTip, true);
  }, []);
  return (
    shown && (
      <div class="tooltip" role="tooltip" ref={box}>
        {shown.content}
      </div>
    )
  );
}

/** A label and its value. One without a value is left out. */
export type Fact = [label: ComponentChild, value: ComponentChild];

export function Facts({ title, facts }: { title?: string; facts: Fact[] }) {
  return (
    <>
      {title && <strong class="facts-title">{title}</strong>}
      <dl class="facts">
        {facts.map(([label, value], i) =>
          value ? (
            <Fragment key={i}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </Fragment>
          ) : null,
        )}
      </dl>
    </>
  );
}
