/** Who waited for whom: a heat map, and each rank's time. A rank opens as it saw the run. */

import { useMemo, useRef } from "preact/hooks";
import type { RankRow } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { stretch } from "../../data/source";
import { largest, sum } from "../../lib/range";
import { duration, percent } from "../../lib/units";
import { openRank, select, view } from "../../state/view";
import { Bar } from "../../ui/controls";
import { useRowsInSight } from "../../ui/measure";
import { Failure, Panel } from "../../ui/Panel";
import { partColor } from "../summary/Budget";
import { HeatMap } from "./HeatMap";

const ROW_HEIGHT = 26;

const COLUMNS: [label: string, meaning: string, text: (row: RankRow) => string][] = [
  ["Compute", "", (row) => duration(row.compute_s)],
  ["Transfer", "Communication, less waiting", (r) => duration(r.communication_s - r.waiting_s)],
  ["Waiting", "For another rank", (row) => duration(row.waiting_s)],
  ["Idle", "", (row) => duration(row.idle_s)],
  [
    "Overlap",
    "Communication that compute hides",
    (r) => (r.overlap === null ? "–" : percent(r.overlap)),
  ],
];

const parts = (row: RankRow): [seconds: number, id: string][] => [
  [row.compute_s, "compute"],
  [row.communication_s - row.waiting_s, "communication"],
  [row.waiting_s, "waiting"],
  [row.idle_s + (row.copies_s ?? 0), "unknown"],
];

export function Ranks() {
  const { frozen } = useRun().source;
  const { data, error } = useAnswer("ranks", stretch(frozen ? null : view.selection.value));
  if (!data?.rows.length) return <Failure error={error} />;
  return (
    <Panel name="ranks" label="Ranks">
      <header>
        <h2>Ranks</h2>
        <span class="muted">
          The latest comes first.
          {!frozen && " Click a rank for its own lines, layers and timeline."}
        </span>
      </header>
      <div class="pair">
        {data.buckets.length > 0 && (
          <HeatMap
            ranks={data}
            onPick={(rank, { start, end }) => {
              if (!frozen) openRank(rank);
              else if (start !== null && end !== null) select([start, end]);
            }}
          />
        )}
        <RankList rows={data.rows} frozen={frozen} />
      </div>
      <p class="note">{data.note}</p>
    </Panel>
  );
}

function RankList({ rows, frozen }: { rows: RankRow[]; frozen: boolean }) {
  const grid = useRef<HTMLDivElement>(null);
  const sight = useRowsInSight(grid, rows.length, ROW_HEIGHT);
  const sorted = useMemo(() => rows.toSorted((a, b) => b.late_s - a.late_s), [rows]);
  const longest = largest(rows.map((row) => sum(parts(row).map(([seconds]) => seconds))));
  return (
    <div
      class="grid rank-list"
      role="grid"
      aria-label="Time by rank"
      aria-rowcount={rows.length + 1}
      tabIndex={0}
      ref={grid}
      onScroll={sight.onScroll}
    >
      <div class="grid-head" role="row">
        <span role="columnheader">Rank</span>
        <span role="columnheader">Time</span>
        {COLUMNS.map(([label, meaning]) => (
          <span key={label} role="columnheader" class="number" title={meaning}>
            {label}
          </span>
        ))}
      </div>
      <div role="rowgroup" style={sight.style}>
        {sorted.slice(sight.first, sight.end).map((row, i) => (
          <div key={row.rank} class="grid-row" role="row" aria-rowindex={sight.first + i + 2}>
            <span role="gridcell" class="clipped">
              {frozen || row.rank === view.rank.value ? (
                <b>Rank {row.rank}</b>
              ) : (
                <button type="button" class="link" onClick={() => openRank(row.rank)}>
                  Rank {row.rank}
                </button>
              )}{" "}
              <small>{row.host}</small>
            </span>
            <span role="gridcell">
              <Bar parts={parts(row).map(([seconds, id]) => [seconds / longest, partColor(id)])} />
            </span>
            {COLUMNS.map(([label, , text]) => (
              <span key={label} role="gridcell" class="number">
                {text(row)}
              </span>
            ))}
          </div>
        ))}
      </div>
    </div>
  );
}
