/** The wall clock by the user's own lines, each with what it was doing. */

import { useSignal } from "@preact/signals";
import { useState } from "preact/hooks";
import type { CodeLine } from "../api";
import { useAnswer, useRun } from "../data/hooks";
import { stretch } from "../data/source";
import { duration, plural } from "../lib/units";
import { view } from "../state/view";
import { Segmented } from "../ui/controls";
import { Failure, Panel } from "../ui/Panel";
import { CallTree, Time } from "./CallTree";

const IN_SIGHT = 6;
/** A line's activities with less than this share of it are summed up. */
const WORTH_NAMING = 0.02;

export function YourCode() {
  const { frozen } = useRun().source;
  const selection = frozen ? null : view.selection.value;
  const { data, error } = useAnswer("code", stretch(selection));
  const [all, setAll] = useState(false);
  const by = useSignal<"lines" | "calls">("lines");
  const calls = data?.calls ?? [];
  const isTree = by.value === "calls" && calls.length > 0;
  const lines = (data?.lines ?? []).toSorted((a, b) => b.seconds - a.seconds);
  const shown = all ? lines : lines.slice(0, IN_SIGHT);
  const rest = lines.slice(shown.length);
  const holdsSource = frozen && lines.some((line) => line.text !== null);
  if (!selection && !error && lines.length === 0) return null;
  return (
    <Panel name="code" label="Your code">
      <header>
        <h2>Your code</h2>
        {calls.length > 0 && (
          <Segmented
            label="Show your code as"
            value={by}
            options={[
              ["lines", "Lines"],
              ["calls", "Call tree"],
            ]}
          />
        )}
        {data && (
          <span class="muted">
            {selection ? "The selection" : "The whole run"}, {duration(data.total_s)}. {data.note}
            {holdsSource && " This report holds these lines of source."}
          </span>
        )}
      </header>
      <Failure error={error} />
      {data && isTree && <CallTree calls={calls} total={data.total_s} />}
      {data && !isTree && lines.length > 0 && (
        <table class="code-lines">
          <thead>
            <tr>
              <th scope="col">Line</th>
              <th scope="col">What it was doing</th>
              <th scope="col" colSpan={3} class="number">
                Wall clock
              </th>
            </tr>
          </thead>
          <tbody>
            {shown.map((line) => (
              <Row key={line.where} line={line} total={data.total_s} />
            ))}
            {rest.length > 0 && (
              <tr>
                <td colSpan={2}>
                  <button type="button" class="link" onClick={() => setAll(true)}>
                    {plural(rest.length, "more row")}
                  </button>
                </td>
                <Time seconds={sum(rest)} total={data.total_s} />
              </tr>
            )}
          </tbody>
        </table>
      )}
    </Panel>
  );
}

const sum = (items: { seconds: number }[]) => items.reduce((all, one) => all + one.seconds, 0);

function Row({ line, total }: { line: CodeLine; total: number }) {
  const named = line.activities.filter((one) => one.seconds >= WORTH_NAMING * line.seconds);
  const others = sum(line.activities.slice(named.length));
  return (
    <tr>
      <th scope="row">
        <small>{line.where ?? "On no line"}</small>
        {line.text && <code>{line.text}</code>}
      </th>
      <td>
        <ul>
          {named.map(({ label, seconds }) => (
            <li key={label}>
              {label} {line.activities.length > 1 && <span class="muted">{duration(seconds)}</span>}
            </li>
          ))}
          {others > 0 && (
            <li>
              Other <span class="muted">{duration(others)}</span>
            </li>
          )}
        </ul>
      </td>
      <Time seconds={line.seconds} total={total} />
    </tr>
  );
}
