/** Rank by step. The darker a cell, the later that rank came. */

import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type * as api from "../../api";
import { clamp } from "../../lib/range";
import { count, micros, stepRange } from "../../lib/units";
import { theme } from "../../state/host";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";

const ROW_HEIGHT = 24;
const TALLEST = 208;

/** At most `most` rows. Each has the largest of those that it stands for, so none is lost. */
function pooled(cells: number[][], most: number): { us: number; row: number }[][] {
  const size = Math.ceil(cells.length / most);
  return Array.from({ length: Math.ceil(cells.length / size) }, (_, at) =>
    cells[0].map((_, column) => {
      let row = at * size;
      for (let other = row; other < Math.min((at + 1) * size, cells.length); other++) {
        if (cells[other][column] > cells[row][column]) row = other;
      }
      return { us: cells[row][column], row };
    }),
  );
}

interface Props {
  ranks: api.Ranks;
  onPick(rank: number, bucket: api.Bucket): void;
}

export function HeatMap({ ranks: { rows, buckets, behind_us }, onPick }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const cells = useMemo(() => pooled(behind_us, TALLEST / 2), [behind_us]);
  const top = useMemo(() => {
    const worst = buckets.map((_, column) => Math.max(...cells.map((row) => row[column].us)));
    return worst.toSorted((a, b) => a - b)[Math.floor(0.98 * worst.length)] || 1;
  }, [cells]);
  const color = theme.value.waiting;
  useLayoutEffect(() => {
    const ctx = canvas.current?.getContext("2d");
    if (!ctx) return;
    ctx.clearRect(0, 0, buckets.length, cells.length);
    ctx.fillStyle = color;
    cells.forEach((row, y) => {
      row.forEach(({ us }, x) => {
        ctx.globalAlpha = Math.min(us / top, 1);
        ctx.fillRect(x, y, 1, 1);
      });
    });
  }, [cells, color]);

  function under({ clientX, clientY, currentTarget }: MouseEvent) {
    const box = (currentTarget as Element).getBoundingClientRect();
    const index = (share: number, size: number) => clamp(Math.floor(share * size), 0, size - 1);
    const column = index((clientX - box.left) / box.width, buckets.length);
    const { us, row } = cells[index((clientY - box.top) / box.height, cells.length)][column];
    return { us, rank: rows[row].rank, bucket: buckets[column] };
  }

  function onPointerMove(event: PointerEvent) {
    const { us, rank, bucket } = under(event);
    const facts: [string, string | null][] = [
      ["Behind the median rank", micros(us)],
      ["Latest rank", bucket.rank === null ? null : String(bucket.rank)],
      ["Its line", bucket.where],
    ];
    const title = `Rank ${rank}, ${stepRange(bucket.first, bucket.last).toLowerCase()}`;
    showTip(event, <Facts title={title} facts={facts} />);
  }

  return (
    <figure class="heat">
      <div class="heat-ranks">
        <small>rank {rows[0].rank}</small>
        <small>rank {rows[rows.length - 1].rank}</small>
      </div>
      <canvas
        ref={canvas}
        role="img"
        aria-label="How late each rank came, by step"
        width={buckets.length}
        height={cells.length}
        style={{ height: `${Math.min(TALLEST, ROW_HEIGHT * cells.length)}px` }}
        onPointerMove={onPointerMove}
        onPointerLeave={hideTip}
        onClick={(event) => {
          const { rank, bucket } = under(event);
          hideTip();
          onPick(rank, bucket);
        }}
      />
      <figcaption>
        <small>step {count(buckets[0].first)}</small>
        <small>Full colour is {micros(top)} behind the median rank</small>
        <small>step {count(buckets[buckets.length - 1].last)}</small>
      </figcaption>
    </figure>
  );
}
