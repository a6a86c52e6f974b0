/** The saves in the selection, and the inside of one of them: at first the longest. */

import { useEffect, useRef } from "preact/hooks";
import type { SaveRow } from "../../api";
import { useRun } from "../../data/hooks";
import { clamp, largest, overlaps } from "../../lib/range";
import { bytes, plural } from "../../lib/units";
import { isOpenSave, openSave, saveRange, view } from "../../state/view";
import { Bar } from "../../ui/controls";
import { useRowsInSight } from "../../ui/measure";
import { Hints, Nothing } from "../../ui/Panel";
import { saveDuration, saveStatus, saveTitle } from "./describe";
import { SaveInside } from "./SaveInside";

const ROW_HEIGHT = 26;

/** Such as "13 saves and 1 load". */
const tally = (saves: SaveRow[]) =>
  [...new Set(saves.map(({ kind }) => kind).sort())]
    .reverse()
    .map((kind) => plural(saves.filter((save) => save.kind === kind).length, kind))
    .join(" and ");

export function Saves() {
  const all = useRun().overview.saves;
  const selection = view.selection.value;
  const saves = all.filter((save) => {
    const range = saveRange(save);
    return !selection || isOpenSave(save) || (range && overlaps(range, selection));
  });
  if (all.length === 0) return <Nothing title="No save or load was found." topic="saves" />;
  if (saves.length === 0) {
    return <Nothing title={`No save lies in the selection. The run has ${tally(all)}.`} />;
  }
  const longest = largest(saves.map((save) => save.duration_s ?? 0));
  const open =
    saves.find(isOpenSave) ??
    saves.find((save) => save.state === "running") ??
    saves.find((save) => save.duration_s === longest) ??
    saves[0];
  return (
    <>
      <SaveList saves={saves} open={open} longest={longest} />
      {saves.length < all.length && (
        <p class="note">
          The selection has {tally(saves)}. The run has {tally(all)}.
        </p>
      )}
      <SaveInside key={open.id} save={open} />
      <Hints topic="saves" />
    </>
  );
}

function SaveList({ saves, open, longest }: { saves: SaveRow[]; open: SaveRow; longest: number }) {
  const grid = useRef<HTMLDivElement>(null);
  const rows = useRowsInSight(grid, saves.length, ROW_HEIGHT);
  const at = saves.indexOf(open);
  useEffect(() => rows.scrollTo(at), [open.id]);

  function onKeyDown(event: KeyboardEvent) {
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: Infinity, Enter: at }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    openSave(saves[clamp(to, 0, saves.length - 1)]);
  }

  return (
    <div
      class="grid save-list"
      role="grid"
      aria-label="Saves"
      aria-rowcount={saves.length + 1}
      aria-activedescendant={at >= rows.first && at < rows.end ? `save-${open.id}` : undefined}
      tabIndex={0}
      ref={grid}
      onScroll={rows.onScroll}
      onKeyDown={onKeyDown}
    >
      <div class="grid-head" role="row">
        <span role="columnheader">What</span>
        <span role="columnheader" class="number">
          Duration
        </span>
        <span role="columnheader" class="number">
          Size
        </span>
        <span role="columnheader">Basis</span>
      </div>
      <div role="rowgroup" style={rows.style}>
        {saves.slice(rows.first, rows.end).map((save, i) => (
          <div
            key={save.id}
            id={`save-${save.id}`}
            class="grid-row"
            role="row"
            aria-rowindex={rows.first + i + 2}
            aria-selected={save === open}
            onClick={() => openSave(save)}
          >
            <span role="gridcell" class="clipped">
              {saveTitle(save)}
            </span>
            <span role="gridcell" class="with-bar">
              <Bar parts={[[(save.duration_s ?? 0) / longest, "var(--saves)"]]} />
              <span class="number">{saveDuration(save)}</span>
            </span>
            <span role="gridcell" class="number">
              {save.bytes === null ? "–" : bytes(save.bytes)}
            </span>
            <span role="gridcell" class={save.state === "done" ? "muted" : "alarming"}>
              {saveStatus(save)}
            </span>
          </div>
        ))}
      </div>
    </div>
  );
}
