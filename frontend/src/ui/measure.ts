/** Hooks for views that depend on an element's size. */

import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { clamp } from "../lib/range";

type Target = RefObject<HTMLElement | null>;

/** The inner size of `target`. It keeps the last one while the tab is hidden. */
export function useSize(target: Target): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = target.current;
    if (!element) return;
    const measure = () => {
      const { clientWidth: width, clientHeight: height } = element;
      setSize((old) =>
        width === 0 || (width === old.width && height === old.height) ? old : { width, height },
      );
    };
    measure();
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return size;
}

const SPARE_ROWS = 8;

/**
 * Which of `count` rows of `rowHeight` are in sight in `scroller`, below a sticky header of the same
 * height. Only those need exist, so a long table costs no more than a short one.
 */
export function useRowsInSight(scroller: Target, count: number, rowHeight: number) {
  const { height } = useSize(scroller);
  const [topRow, setTopRow] = useState(0);
  const fit = Math.ceil(height / rowHeight);
  const first = Math.max(0, Math.min(topRow, count - fit) - SPARE_ROWS);
  const end = Math.min(count, first + fit + 2 * SPARE_ROWS);
  return {
    first,
    end,
    /** For the element that holds the rows. */
    style: { height: `${count * rowHeight}px`, paddingTop: `${first * rowHeight}px` },
    onScroll: () => setTopRow(Math.floor((scroller.current?.scrollTop ?? 0) / rowHeight)),
    scrollTo(row: number) {
      const element = scroller.current;
      if (!element) return;
      const lowest = (row + 2) * rowHeight - element.clientHeight;
      element.scrollTop = clamp(element.scrollTop, lowest, row * rowHeight);
    },
  };
}
