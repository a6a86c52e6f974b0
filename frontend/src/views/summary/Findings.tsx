/** Each finding as a sentence that leads to its evidence, with the fix one click away. */

import { useState } from "preact/hooks";
import type { Finding } from "../../api";
import { duration, plural } from "../../lib/units";
import { showEvidence } from "../../state/view";
import { Code, Prose } from "../../ui/controls";
import { Icon } from "../../ui/Icon";

const IN_SIGHT = 3;

/** `settled`: there were steps to judge, and all have been read. */
export function Findings({ findings, settled }: { findings: Finding[]; settled: boolean }) {
  const [all, setAll] = useState(false);
  const faults = findings.filter((finding) => finding.severity === "fault").length;
  const shown = all ? findings : findings.slice(0, Math.max(IN_SIGHT, faults));
  return (
    <ul class="findings" aria-label="Findings">
      {faults === 0 && settled && (
        <li class="finding">
          <Icon name="fine" />
          <span class="finding-summary">No fault shows in these logs.</span>
        </li>
      )}
      {shown.map((finding) => (
        <Item key={`${finding.id} ${finding.subject}`} finding={finding} />
      ))}
      {shown.length < findings.length && (
        <li class="finding">
          <button type="button" class="link finding-more" onClick={() => setAll(true)}>
            {plural(findings.length - shown.length, "more finding")}
          </button>
        </li>
      )}
    </ul>
  );
}

function Item({ finding }: { finding: Finding }) {
  const [open, setOpen] = useState(false);
  const isFault = finding.severity === "fault";
  return (
    <li class={`finding finding-${finding.severity}`}>
      <Icon name={finding.severity} />
      <button
        type="button"
        class="finding-summary"
        title="Show the evidence"
        onClick={() => showEvidence(finding.focus)}
      >
        <Prose text={finding.summary} />
      </button>
      <span class="finding-facts">
        {finding.where && <code>{finding.where}</code>}
        {isFault && <b>{duration(finding.cost_s)} lost</b>}
      </span>
      <button type="button" class="link" aria-expanded={open} onClick={() => setOpen(!open)}>
        {isFault ? "Fix" : "Details"} <Icon name="chevron" />
      </button>
      {open && (
        <div class="finding-details">
          <div>
            <h3>Evidence</h3>
            <p>
              <Prose text={finding.evidence} />
            </p>
          </div>
          {finding.fix && (
            <div>
              <h3>What to change</h3>
              <p>
                <Prose text={finding.fix} />
              </p>
              {finding.fix_code && <Code text={finding.fix_code} />}
            </div>
          )}
        </div>
      )}
    </li>
  );
}
