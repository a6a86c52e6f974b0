/** The layers' panel: what the table is grouped and filtered by, and what its figures cover. */

import { useAnswer, useRun } from "../../data/hooks";
import { stretch } from "../../data/source";
import { percent } from "../../lib/units";
import { view } from "../../state/view";
import { Prose, SearchBox, Segmented } from "../../ui/controls";
import { Failure, Hints, Nothing, Panel } from "../../ui/Panel";
import { TreeTable } from "./TreeTable";

export function Layers() {
  const { source, overview } = useRun();
  const selection = source.frozen ? null : view.selection.value;
  const params = { ...stretch(selection), group: view.group.value };
  const { data: table, asked, error } = useAnswer("layers", params);
  const filled = table && asked && table.rows.length > 0;
  return (
    <Panel name="layers" label="Layers">
      <header>
        <h2>Layers</h2>
        <span class="spacer" />
        {(filled || overview.steps.traced > 0) && (
          <>
            <SearchBox label="Filter layers" value={view.filter} />
            <Segmented
              label="Group by"
              value={view.group}
              options={[
                ["layer", "Layer"],
                ["type", "Op type"],
                ["class", "Class"],
              ]}
            />
          </>
        )}
      </header>
      <Failure error={error} />
      {filled && (
        <>
          <TreeTable key={asked.group} table={table} asked={asked} />
          <p class="note">
            {source.frozen && view.selection.value && "In a report, this stays on the whole run. "}
            <Prose text={table.note} />{" "}
            {table.attributed !== null && `${percent(table.attributed)} of op time has a layer.`}
          </p>
          <Hints topic="layers" />
          <Hints topic="memory" />
        </>
      )}
      {table && !filled && <Nothing title="No op was traced." topic="layers" />}
    </Panel>
  );
}
