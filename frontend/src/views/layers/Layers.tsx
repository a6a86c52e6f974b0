/** The layers' panel: what the table is grouped and filtered by, and what its figures cover. */

import { useAnswer, useRun } from "../../data/hooks";
import { stretch } from "../../data/source";
import { selected } from "../../lib/fits";
import type { Range } from "../../lib/range";
import { percent } from "../../lib/units";
import { view } from "../../state/view";
import { Prose, SearchBox, Segmented } from "../../ui/controls";
import { Failure, Hints, Nothing, Panel } from "../../ui/Panel";
import { hasSizes } from "./columns";
import { Speed } from "./Speed";
import { TreeTable } from "./TreeTable";

export function Layers() {
  const { source, overview } = useRun();
  // A report holds a table for each fit, and none for other selections.
  const fit = overview.fits.length > 1 ? selected(overview.fits, view.selection.value) : undefined;
  const inReport: Range | null = fit ? [fit.start, fit.end] : null;
  const selection = source.frozen ? inReport : view.selection.value;
  const params = { ...stretch(selection), group: view.group.value };
  const { data: table, asked, error } = useAnswer("layers", params);
  const filled = table && asked && table.rows.length > 0;
  if (overview.steps.traced === 0 && !filled && !error) return null;
  return (
    <Panel name="layers" label="Layers">
      <header>
        <h2>Layers</h2>
        <span class="spacer" />
        <SearchBox label="Filter layers" value={view.filter} />
        {table && hasSizes(table) && (
          <Segmented
            label="Columns"
            value={view.columns}
            options={[
              ["phases", "Phases", "Forward, backward and optimizer time, and memory"],
              ["size", "Size", "Parameters, FLOPs and the output"],
            ]}
          />
        )}
        <Segmented
          label="Group by"
          value={view.group}
          options={[
            ["layer", "Layer"],
            ["type", "Op type"],
            ["class", "Class"],
          ]}
        />
      </header>
      <Failure error={error} />
      {filled && (
        <>
          <TreeTable key={asked.group} table={table} asked={asked} />
          <p class="note">
            {view.selection.value &&
              !selection &&
              "In a report, this table does not follow the selection. "}
            <Prose text={table.note} />{" "}
            {table.attributed !== null && `${percent(table.attributed)} of op time has a layer.`}
            {Object.keys(table.sublayers).length > 0 &&
              " A class includes its sublayers, so the shares can add up to more than 100%."}
          </p>
          <Speed />
          <Hints topic="layers" />
          <Hints topic="memory" />
        </>
      )}
      {table && !filled && <Nothing title={table.note} topic="layers" />}
    </Panel>
  );
}
