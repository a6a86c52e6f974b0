/** Which lines of the layer table show: filtered, sorted, opened, and with the ops of open rows. */

import { useMemo, useState } from "preact/hooks";
import type { LayerTable } from "../../api";
import { useLatest, useRun } from "../../data/hooks";
import type { Params } from "../../data/source";
import { isWithin } from "../../lib/palette";
import { buildTree, opNodes, type TreeNode, visibleLines } from "../../lib/tree";
import { view } from "../../state/view";
import { type Column, order } from "./columns";

export function useOutline(table: LayerTable, asked: Params<"layers">, columns: Column[]) {
  const { source, overview } = useRun();
  /** What the user opened or closed. The other nodes follow `opensByItself`. */
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const filter = view.filter.value;
  const layer = view.layer.value;
  const metric = view.metric.value;
  const tree = useMemo(() => {
    const rows = table.rows.filter((row) => metric === "wall" || row.kind !== "idle");
    return buildTree(rows, asked.group === "layer", filter);
  }, [table, filter, metric]);

  const drilled = table.rows.map((row) => row.name).filter((name) => toggled.get(`row:${name}`));
  const ops = useLatest(JSON.stringify([drilled, asked, overview.version]), async () => {
    const ask = (name: string) => source.ask(overview.name, "ops", { ...asked, name });
    const tables = await Promise.all(drilled.map(ask));
    return new Map(drilled.map((name, i) => [name, tables[i].rows]));
  });

  /** The way to the heaviest layers, to the chosen one and to what the filter found is open. */
  const opensByItself = (node: TreeNode) =>
    node.role === "branch" &&
    (filter !== "" ||
      [...overview.top_layers, layer ?? ""].some(
        (path) => path !== node.name && isWithin(path, node.name),
      ));

  const state = { sort: view.sort.value, reverse: view.reverse.value, metric };
  const lines = useMemo(
    () =>
      visibleLines(tree, {
        compare: order(columns, state),
        isOpen: (node) => toggled.get(node.key) ?? opensByItself(node),
        ops: (node) => opNodes(node, ops.data?.get(node.name) ?? []),
      }),
    [tree, toggled, ops.data, columns, layer, overview.top_layers.join(), ...Object.values(state)],
  );

  return {
    lines,
    error: ops.error,
    canOpen: (node: TreeNode) =>
      node.role === "branch" || (node.role === "row" && node.kind !== "idle" && !source.frozen),
    setOpen: (node: TreeNode, open: boolean) => setToggled(new Map(toggled).set(node.key, open)),
  };
}
