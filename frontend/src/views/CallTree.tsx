/** The user's lines by who called them, with a library's functions below each call into one. */

import { useState } from "preact/hooks";
import type { CodeCall } from "../api";
import { duration, percent } from "../lib/units";
import { Bar } from "../ui/controls";
import { Icon } from "../ui/Icon";

/** At first, the tree is open down to the user's lines with this share of the time. */
const WORTH_OPENING = 0.05;

interface Node extends CodeCall {
  key: string;
  children: Node[];
}

function nested(calls: CodeCall[]): Node[] {
  const roots: Node[] = [];
  const path: Node[] = [];
  for (const call of calls) {
    const parent = path[call.depth - 1];
    const node = { ...call, key: `${parent?.key}/${call.function} ${call.where}`, children: [] };
    (parent?.children ?? roots).push(node);
    path[call.depth] = node;
  }
  return roots;
}

export function CallTree({ calls, total }: { calls: CodeCall[]; total: number }) {
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const isOpen = (node: Node) =>
    toggled.get(node.key) ??
    node.children.some((one) => one.is_yours && one.seconds >= WORTH_OPENING * total);
  const visible = (node: Node): Node[] =>
    isOpen(node) ? [node, ...node.children.flatMap(visible)] : [node];
  return (
    <table class="code-lines call-tree">
      <thead>
        <tr>
          <th scope="col">Call</th>
          <th scope="col" colSpan={3} class="number">
            Wall clock, with callees
          </th>
        </tr>
      </thead>
      <tbody>
        {nested(calls)
          .flatMap(visible)
          .map((node) => (
            <tr key={node.key}>
              <th scope="row" style={{ "--level": node.depth }}>
                <div>
                  {node.children.length > 0 ? (
                    <button
                      type="button"
                      class="twisty"
                      aria-expanded={isOpen(node)}
                      aria-label={`Calls of ${node.is_yours ? node.where : node.function}`}
                      onClick={() => setToggled(new Map(toggled).set(node.key, !isOpen(node)))}
                    >
                      <Icon name="chevron" />
                    </button>
                  ) : (
                    <span class="twisty" />
                  )}
                  <Label call={node} />
                </div>
              </th>
              <Time seconds={node.seconds} total={total} />
            </tr>
          ))}
      </tbody>
    </table>
  );
}

function Label({ call }: { call: CodeCall }) {
  return call.is_yours ? (
    <span>
      <small>
        {call.where} {call.function !== "<module>" && `in ${call.function}`}
      </small>
      {call.text && <code>{call.text}</code>}
    </span>
  ) : (
    <span>
      {call.function} <small>{call.where}</small>
    </span>
  );
}

export function Time({ seconds, total }: { seconds: number; total: number }) {
  return (
    <>
      <td class="code-bar">
        <Bar parts={[[seconds / total, "var(--python)"]]} />
      </td>
      <td class="number">{duration(seconds)}</td>
      <td class="number muted">{percent(seconds / total)}</td>
    </>
  );
}
