/** The tree table: its header, its keys, and the rows in sight. */

import type { Ref } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { LayerTable } from "../../api";
import { useRun } from "../../data/hooks";
import type { Params } from "../../data/source";
import { isLayer, NO_LAYER, PHASES, type Phase, shade } from "../../lib/palette";
import { clamp, largest, sum } from "../../lib/range";
import type { TreeNode } from "../../lib/tree";
import { plural } from "../../lib/units";
import type { ViewState } from "../../state/link";
import { reveal, toggleLayer, update, view } from "../../state/view";
import { Swatch } from "../../ui/controls";
import { useRowsInSight, useSize } from "../../ui/measure";
import { Failure } from "../../ui/Panel";
import { hideTip, showTipAt } from "../../ui/Tooltip";
import { findSpan } from "../timeline/moves";
import { figureColumns, hasShare, hasSizes, timeOf } from "./columns";
import { LayerRow, Tip } from "./LayerRow";
import { useOutline } from "./useOutline";

const ROW_HEIGHT = 26;
const PAGE = 10;
const TITLES = { layer: "Layer", type: "Op type", class: "Layer class" };

export function TreeTable({ table, asked }: { table: LayerTable; asked: Params<"layers"> }) {
  const run = useRun();
  const shown = view.columns.value;
  const metric = view.metric.value;
  const columns = useMemo(() => figureColumns(table, shown, metric), [table, shown, metric]);
  const { lines, sorting, error, isSearching, unlisted, canOpen, setOpen } = useOutline(
    table,
    asked,
    columns,
  );
  const grid = useRef<HTMLDivElement>(null);
  const rows = useRowsInSight(grid, lines.length, ROW_HEIGHT);
  const nameHead = useRef<HTMLSpanElement>(null);
  const nameWidth = useSize(nameHead).width;
  const [cursor, setCursor] = useState<string | null>(null);
  const cursorLine = lines.findIndex((line) => line.node.key === cursor);
  const at = Math.max(0, cursorLine);

  const shares = (nodes: typeof table.rows) =>
    nodes.filter((row) => hasShare(row, metric)).map((row) => timeOf(row, metric));
  const total = useMemo(() => sum(shares(table.rows)), [table, metric]);
  const fullBar = useMemo(() => largest(shares(lines.map((line) => line.node))), [lines, metric]);

  const layer = view.layer.value;
  const isPath = (node: TreeNode) =>
    asked.group === "layer" && node.kind === "layer" && node.role !== "op";
  const chosen = lines.findIndex(({ node }) => isPath(node) && node.name === layer);
  useEffect(() => {
    if (chosen >= 0) rows.scrollTo(chosen);
  }, [layer, chosen >= 0]);

  function activate(i: number) {
    const { node, open } = lines[i];
    setCursor(node.key);
    if (isPath(node)) toggleLayer(node.name);
    else if (canOpen(node)) setOpen(node, !open);
    else if (node.role === "op" && isLayer(node.name)) {
      update({ search: "", op: { op: node.name, row: node.owner, by: asked.group } });
      findSpan(run, { from: asked.from, to: asked.to, backwards: false });
      reveal("timeline");
    }
  }

  /** What the pointer gets by hovering, for the keyboard: above all, the whole name. */
  function describe(i: number) {
    if (!grid.current || !lines[i]) return;
    const besideNames = () => document.querySelector(`#layer-line-${i} .with-bar`);
    showTipAt(grid.current, <Tip node={lines[i].node} />, besideNames);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.target !== event.currentTarget || lines.length === 0) return;
    const { node, open, level } = lines[at];
    const moveTo = (line: number) => {
      const to = clamp(line, 0, lines.length - 1);
      setCursor(lines[to].node.key);
      rows.scrollTo(to);
      describe(to);
    };
    const parent = () => lines.findLastIndex((line, i) => i < at && line.level < level);
    const action = {
      ArrowDown: () => moveTo(at + 1),
      ArrowUp: () => moveTo(at - 1),
      PageDown: () => moveTo(at + PAGE),
      PageUp: () => moveTo(at - PAGE),
      Home: () => moveTo(0),
      End: () => moveTo(lines.length),
      ArrowRight: () => (open ? moveTo(at + 1) : canOpen(node) && setOpen(node, true)),
      ArrowLeft: () => (open ? setOpen(node, false) : level > 0 && moveTo(parent())),
      Escape: hideTip,
      Enter: () => activate(at),
      " ": () => activate(at),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  return (
    <>
      <div
        class={`grid layer-table ${shown === "size" && hasSizes(table) ? "of-sizes" : ""}`}
        style={{ "--figures": columns.map(({ width = 68 }) => `${width}px`).join(" ") || " " }}
        role="treegrid"
        aria-label="Time per step by layer"
        aria-rowcount={lines.length + 1}
        aria-activedescendant={at >= rows.first && at < rows.end ? `layer-line-${at}` : undefined}
        tabIndex={0}
        ref={grid}
        onScroll={rows.onScroll}
        onKeyDown={onKeyDown}
        onFocus={() => describe(at)}
        onBlur={hideTip}
        onPointerLeave={hideTip}
      >
        <div class="grid-head" role="row">
          <Heading
            by={sorting}
            sort="name"
            cell={nameHead}
            label={TITLES[asked.group]}
            explanation="Sort by name"
          />
          <Heading
            by={sorting}
            sort="time"
            label={metric === "op" ? "Op time" : "Wall time"}
            explanation="Mean per traced step"
          />
          {columns.map(({ sort, label, explanation }) => (
            <Heading key={sort} by={sorting} sort={sort} label={label} explanation={explanation} />
          ))}
        </div>
        <div role="rowgroup" style={rows.style}>
          {lines.slice(rows.first, rows.end).map((line, n) => {
            const i = rows.first + n;
            return (
              <LayerRow
                key={line.node.key}
                line={line}
                index={i}
                columns={columns}
                group={asked.group}
                scale={{ total, fullBar }}
                nameWidth={nameWidth}
                selected={i === chosen}
                current={i === at}
                onActivate={() => activate(i)}
                onToggle={canOpen(line.node) ? () => setOpen(line.node, !line.open) : null}
              />
            );
          })}
        </div>
      </div>
      {view.filter.value.trim() && (
        <p class="note">
          {lines.length > 0
            ? "Filtered. Each row still shows its full time."
            : isSearching
              ? "Searching the ops…"
              : `Nothing matches “${view.filter.value}”.`}
          {unlisted > 0 && ` ${plural(unlisted, "lighter matching op")} not listed.`}
        </p>
      )}
      <Failure error={error} />
    </>
  );
}

interface HeadingProps {
  sort: ViewState["sort"];
  by: Pick<ViewState, "sort" | "reverse">;
  label: string;
  explanation: string;
  cell?: Ref<HTMLSpanElement>;
}

function Heading(props: HeadingProps) {
  const { sort, label } = props;
  const { palette } = useRun();
  const active = props.by.sort === sort;
  const { reverse } = props.by;
  const ascending = (sort === "name") !== reverse;
  return (
    <span
      role="columnheader"
      ref={props.cell}
      class={sort === "name" ? undefined : "number"}
      aria-sort={active ? (ascending ? "ascending" : "descending") : undefined}
    >
      <button
        type="button"
        title={props.explanation}
        onClick={() => update({ sort, reverse: active && !reverse })}
      >
        {PHASES.includes(sort as Phase) && (
          <Swatch color={shade(palette, NO_LAYER, sort as Phase)} />
        )}
        {label}
      </button>
    </span>
  );
}
