/** Each finding as a sentence that leads to its evidence, with the fix one click away. */

import { useState } from "preact/hooks";
import type { Finding, ThreadStack, Verdict } from "../../api";
import { useRun } from "../../data/hooks";
import { duration, plural } from "../../lib/units";
import { showEvidence, view } from "../../state/view";
import { Code, Prose } from "../../ui/controls";
import { Icon } from "../../ui/Icon";
import { markOf } from "../saves/describe";
import { Patch } from "./Patch";

const IN_SIGHT = 3;

/** There is no `verdict` until all logs have been read. */
export function Findings({ findings, verdict }: { findings: Finding[]; verdict?: Verdict }) {
  const [all, setAll] = useState(false);
  const faults = findings.filter((finding) => finding.severity === "fault").length;
  const shown = all ? findings : findings.slice(0, Math.max(IN_SIGHT, faults));
  return (
    <ul class="findings" aria-label="Findings">
      {verdict && (faults === 0 || verdict.caveat) && <Judgement verdict={verdict} />}
      {shown.map((finding) => (
        <Item
          key={`${finding.id} ${finding.subject}`}
          finding={finding}
          threads={(finding.id === "stuck" && verdict?.threads) || []}
        />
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

/** Findings don't follow the selection. This sits within the row, so that the charts don't move. */
const Scope = ({ scope }: { scope?: string | null }) =>
  view.selection.value && <small>{scope ?? "whole run"}</small>;

function Judgement({ verdict }: { verdict: Verdict }) {
  const { state, text, caveat, unchecked, code } = verdict;
  const [open, setOpen] = useState(false);
  const skipped = unchecked.flatMap(({ ids }) => ids).length;
  return (
    <li class="finding">
      <Icon name={state === "no-fault" ? "fine" : "info"} />
      <span class="finding-summary">
        <Prose text={caveat ?? text} />
      </span>
      <span class="finding-facts">
        <Scope />
      </span>
      {skipped > 0 && (
        <button type="button" class="link" aria-expanded={open} onClick={() => setOpen(!open)}>
          {plural(skipped, "check")} could not run <Icon name="chevron" />
        </button>
      )}
      {open && (
        <div class="finding-details">
          <ul>
            {unchecked.map(({ reason, ids }) => (
              <li key={reason}>
                {ids.join(", ")}: <span class="muted">{reason}</span>
              </li>
            ))}
          </ul>
          <div>{code && <Code text={code} />}</div>
        </div>
      )}
    </li>
  );
}

function Item({ finding, threads }: { finding: Finding; threads: ThreadStack[] }) {
  const [open, setOpen] = useState(false);
  const { saves } = useRun().overview;
  const isFault = finding.severity === "fault";
  const mark = finding.focus.panel === "saves" ? markOf(saves) : "";
  return (
    <li class={`finding finding-${finding.severity}`}>
      <Icon name={finding.severity} />
      <button
        type="button"
        class="finding-summary"
        title="Show the evidence"
        onClick={() => showEvidence(finding.focus, saves)}
      >
        <Prose text={finding.summary} />
      </button>
      <span class="finding-facts">
        <Scope scope={finding.focus.scope} />
        {finding.where && <code>{finding.where}</code>}
        {isFault && finding.cost_s > 0 && <b>{mark + duration(finding.cost_s)} avoidable</b>}
      </span>
      <button type="button" class="link" aria-expanded={open} onClick={() => setOpen(!open)}>
        {isFault && finding.fix ? "Fix" : "Details"} <Icon name="chevron" />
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
              <Patch finding={finding} />
            </div>
          )}
        </div>
      )}
      {threads.map(({ name, text }, index) => (
        <details key={name + text} class="finding-thread" open={index === 0}>
          <summary>
            <Prose text={name} />
          </summary>
          <Code text={text} />
        </details>
      ))}
    </li>
  );
}
