/** Memory through one step, stacked by kind, with the peak marked. */

import { useRef } from "preact/hooks";
import type * as api from "../../api";
import { lastAtMost, sum } from "../../lib/range";
import { bytes, capitalized, duration } from "../../lib/units";
import { Swatch } from "../../ui/controls";
import { useSize } from "../../ui/measure";
import { type Fact, Facts, hideTip, showTip } from "../../ui/Tooltip";
import { KINDS } from "./kinds";

const HEIGHT = 220;
const TOP = 18;
const BOTTOM = 18;
/** In pixels: the room that a label needs. */
const LABEL = 72;

export function Curve({ curve }: { curve: api.Curve }) {
  const holder = useRef<HTMLDivElement>(null);
  const { width } = useSize(holder);
  const { time, kinds, peak } = curve;
  const end = time[time.length - 1] || 1;
  const below = (count: number, i: number) =>
    sum(KINDS.slice(0, count).map(({ name }) => kinds[name][i]));
  const top = below(KINDS.length, peak) || 1;
  const x = (seconds: number) => (Math.min(seconds, end) / end) * width;
  const y = (size: number) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - size / top);
  const area = (count: number) => {
    const stairs = time.map((at, i) => `H${x(at)}V${y(below(count, i))}`);
    return `M0 ${y(0)}V${y(below(count, 0))}${stairs.join("")}H${width}V${y(0)}z`;
  };
  const phases = Object.entries(curve.phases).map(([name, at]) => ({ name, left: x(at) }));
  const tip = (event: PointerEvent) => {
    const left = event.clientX - (holder.current?.getBoundingClientRect().left ?? 0);
    const i = Math.max(lastAtMost(time, (left / width) * end), 0);
    const parts = KINDS.map(({ name, color }): Fact => {
      const label = (
        <>
          <Swatch color={color} /> {capitalized(name)}
        </>
      );
      return [label, kinds[name][i] > 0 && bytes(kinds[name][i])];
    });
    const facts: Fact[] = [...parts.reverse(), ["Total", bytes(below(KINDS.length, i))]];
    showTip(event, <Facts title={`${duration(time[i])} into the step`} facts={facts} />);
  };
  const at = x(time[peak]);
  return (
    <div class="memory-curve" ref={holder} onPointerMove={tip} onPointerLeave={hideTip}>
      <svg width={width} height={HEIGHT} role="img" aria-label="Memory through the step">
        {KINDS.map(({ name, color }, k) => (
          <path key={name} d={area(k + 1)} fill={color} />
        )).reverse()}
        <path class="memory-peak" d={`M${at} ${TOP - 4}V${y(0)}`} />
        <text
          x={at}
          y={TOP - 7}
          text-anchor={at < LABEL ? "start" : at > width - LABEL ? "end" : "middle"}
        >
          peak, {bytes(top)}
        </text>
        {phases.map(({ name, left }, i) => (
          <g key={name}>
            <path class="memory-tick" d={`M${left} ${y(0)}v6`} />
            {(phases[i + 1]?.left ?? width) - left > LABEL * 0.8 && (
              <text x={left + 4} y={HEIGHT - 4}>
                {name}
              </text>
            )}
          </g>
        ))}
      </svg>
    </div>
  );
}
