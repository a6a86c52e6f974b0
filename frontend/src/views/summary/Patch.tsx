/** A fault's edit: what it does, what it assumes, its changed lines, and how to get the diff. */

import type { Finding } from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { Code, Prose } from "../../ui/controls";
import { Failure } from "../../ui/Panel";

export function Patch({ finding }: { finding: Finding }) {
  const { findings } = useRun().overview;
  const { data, error } = useAnswer("patch", finding.severity === "fault" ? {} : null);
  const outcome = data?.outcomes.find((one) => one.finding === findings.indexOf(finding));
  const isMade = outcome !== undefined && outcome.refused === null;
  return (
    <>
      <Failure error={error} />
      {outcome && (
        <p class="patch-notes">
          <Prose text={isMade ? outcome.notes : `No patch: ${outcome.refused}.`} />
          {isMade && !data?.diff && <Prose text=" `tb-steptime fix` prints the patch." />}
        </p>
      )}
      {isMade && data?.diff ? (
        <>
          <Code text={data.diff} isDiff />
          <p class="patch-notes">
            These are the changed lines of all of this run's patches, with strings emptied and
            comments dropped. For the diff to apply, run:
          </p>
          <Code text={data.command} />
        </>
      ) : (
        finding.fix_code && <Code text={finding.fix_code} />
      )}
    </>
  );
}
