/** One line of the layer table. */

import { useRun } from "../../data/hooks";
import { fitted } from "../../lib/names";
import { isLayer, layerColor, PHASES, shade } from "../../lib/palette";
import { sum } from "../../lib/range";
import { isCompute, type Line, phaseTime, type TreeNode } from "../../lib/tree";
import { count, flops, micros, percent, tensor } from "../../lib/units";
import type { ViewState } from "../../state/link";
import { view } from "../../state/view";
import { Bar, Name } from "../../ui/controls";
import { Icon } from "../../ui/Icon";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";
import { type Column, hasShare, timeOf } from "./columns";

/** In pixels. An op's name may take two lines. */
const [INDENT, TWISTY, LETTER] = [11, 16, 7];

interface LayerRowProps {
  line: Line;
  index: number;
  columns: Column[];
  group: ViewState["group"];
  /** The time that is 100%, and the time that fills a bar. */
  scale: { total: number; fullBar: number };
  /** In pixels. */
  nameWidth: number;
  selected: boolean;
  /** Whether it has the keyboard's focus. */
  current: boolean;
  onActivate(): void;
  onToggle: (() => void) | null;
}

export function LayerRow({ line, index, columns, group, scale, ...props }: LayerRowProps) {
  const { node, level, open } = line;
  const { palette } = useRun();
  const metric = view.metric.value;
  const time = timeOf(node, metric);
  const shared = hasShare(node, metric);
  const ofManyLayers = group !== "layer" && isLayer(node.owner);
  const color = layerColor(palette, ofManyLayers ? "(other layers)" : node.owner);
  const phases = PHASES.map((phase) => phaseTime(node, phase, metric));
  const parts = [...phases, time - sum(phases)].map((us, at): [number, string] => [
    us / scale.fullBar,
    at < PHASES.length ? shade(palette, color, PHASES[at]) : color,
  ]);

  const uncounted = node.kind === "layer" && node.role !== "op" && node.flops === null;

  const letters = Math.floor((props.nameWidth - level * INDENT - TWISTY) / LETTER);
  const isCrowded = `${node.label} ${node.type}`.length > letters || node.label === node.type;

  function toggle(event: MouseEvent) {
    event.stopPropagation();
    props.onToggle?.();
  }

  return (
    <div
      id={`layer-line-${index}`}
      class={`grid-row line-${node.role} ${props.current ? "current" : ""}`}
      role="row"
      aria-rowindex={index + 2}
      aria-level={level + 1}
      aria-expanded={props.onToggle ? open : undefined}
      aria-selected={props.selected}
      onClick={props.onActivate}
    >
      <span role="gridcell" class="layer-name" style={{ "--indent": `${level * INDENT}px` }}>
        {props.onToggle ? (
          <button
            type="button"
            class="twisty"
            tabIndex={-1}
            aria-label={`${open ? "Close" : "Open"} ${node.label}`}
            onClick={toggle}
          >
            <Icon name="chevron" />
          </button>
        ) : (
          <span class="twisty" />
        )}
        <span class={isLayer(node.label) ? "layer-label" : "layer-label muted"}>
          {node.role === "op" ? (
            <span class="op-name" title={node.name}>
              {fitted(node.label, 2 * letters)}
            </span>
          ) : (
            <Name text={node.label} full={node.name} />
          )}{" "}
          {node.type && !(node.role === "op" ? isCrowded : node.type === node.label) && (
            <small class="clipped" title={node.type}>
              {node.type}
            </small>
          )}
        </span>
      </span>
      <span
        role="gridcell"
        class="with-bar"
        onPointerMove={(event) => showTip(event, <Tip node={node} />)}
        onPointerLeave={hideTip}
      >
        <Bar parts={shared ? parts : []} />
        <span class="share">{shared && time > 0 && percent(time / scale.total)}</span>
        <b class="number">{time > 0 ? micros(time) : "–"}</b>
      </span>
      {columns.map(({ sort, value, format }) => (
        <span key={sort} role="gridcell" class="number muted clipped">
          {value(node) > 0 ? format(value(node), node) : sort === "flops" && uncounted ? "?" : "–"}
        </span>
      ))}
    </div>
  );
}

export function Tip({ node }: { node: TreeNode }) {
  const inferred = node.inferred_us / node.op_us;
  return (
    <Facts
      title={node.name}
      facts={[
        [node.role === "op" ? "Type" : "Class", node.type !== node.name && node.type],
        ["Op time", node.op_us > 0 && micros(node.op_us)],
        ["Wall time", micros(node.wall_us)],
        ["Python and dispatch", node.python_us > 0 && micros(node.python_us)],
        ["Parameters", !!node.parameters && count(node.parameters)],
        ["Forward pass", !!node.flops && flops(node.flops)],
        ["Achieved", !!node.flops_per_s && `${flops(node.flops_per_s)}/s`],
        ["Output", node.output_shape !== null && tensor(node.dtype, node.output_shape)],
        ["Executions", node.executions > 0 && `${count(node.executions)} a step`],
        ["Kernels", node.kernels > 0 && `${count(node.kernels)} a step`],
        ["Inferred", inferred > 0 && `${percent(inferred)} of its op time, from the data flow`],
        ["Note", !isCompute(node) && "Not compute, so it has no share of the op time"],
      ]}
    />
  );
}
