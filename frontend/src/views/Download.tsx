/** The menu that downloads the merged trace of the run or of the selection. */

import { useSignal } from "@preact/signals";
import { useRef } from "preact/hooks";
import { useRun } from "../data/hooks";
import { stretch, type TraceOptions } from "../data/source";
import { view } from "../state/view";
import { Segmented } from "../ui/controls";
import { Icon } from "../ui/Icon";

const FORMATS: [TraceOptions["format"], string][] = [
  ["json", "Chrome trace"],
  ["json.gz", "Chrome trace, compressed"],
  ["pftrace", "Perfetto trace"],
];

export function Download() {
  const { source, overview } = useRun();
  const align = useSignal<TraceOptions["align"]>("keep");
  const menu = useRef<HTMLDivElement>(null);
  const selection = view.selection.value;
  const { traceUrl } = source;
  if (!traceUrl || overview.busy.length === 0) return null;
  return (
    <>
      <button type="button" class="button" popovertarget="download">
        <Icon name="download" /> Download trace
      </button>
      <div id="download" class="menu" popover="auto" ref={menu}>
        <p>All traces of {selection ? "the selection" : "the run"}, merged into one file.</p>
        <Segmented
          label="Alignment"
          value={align}
          options={[
            ["keep", "Real time", "Each step where it happened"],
            ["pack", "Packed", "Idle gaps removed"],
            ["overlay", "Overlaid", "Each step from zero, one below the other"],
          ]}
        />
        {FORMATS.map(([format, label]) => (
          <a
            key={format}
            download
            href={traceUrl(overview.name, { ...stretch(selection), format, align: align.value })}
            onClick={() => menu.current?.hidePopover()}
          >
            {label} <code>.{format}</code>
          </a>
        ))}
      </div>
    </>
  );
}
