/** The one tooltip, which follows the pointer over charts and canvases. */

import { signal } from "@preact/signals";
import { type ComponentChild, Fragment } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const GAP = 14;

const tip = signal<{ x: number; y: number; content: ComponentChild } | null>(null);

export function showTip(at: { clientX: number; clientY: number }, content: ComponentChild): void {
  tip.value = content ? { x: at.clientX, y: at.clientY, content } : null;
}

/** Shows a tooltip below an element that has the keyboard's focus, or below a `part` of it. */
export function showTipAt(element: Element, content: ComponentChild, part?: () => Element | null) {
  // After the scroll that brings the element into sight, which would hide the tooltip.
  requestAnimationFrame(() => {
    const { left, bottom } = (part?.() ?? element).getBoundingClientRect();
    if (element.matches(":focus-visible")) showTip({ clientX: left, clientY: bottom }, content);
  });
}

export function hideTip(): void {
  tip.value = null;
}

export function Tooltip() {
  const box = useRef<HTMLDivElement>(null);
  const shown = tip.value;
  useLayoutEffect(() => {
    const element = box.current;
    if (!shown || !element) return;
    const position = () => {
      const place = (at: number, size: number, room: number) =>
        Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
      const { clientWidth, clientHeight } = document.documentElement;
      const left = place(shown.x, element.offsetWidth, clientWidth);
      const top = place(shown.y, element.offsetHeight, Math.min(clientHeight, innerHeight));
      element.style.translate = `${left}px ${top}px`;
    };
    position();
    // It grows when a span's details arrive.
    const observer = new ResizeObserver(position);
    observer.observe(element);
    return () => observer.disconnect();
  }, [shown]);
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
