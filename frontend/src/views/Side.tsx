/** The panel beside the layers: saves, or the input pipeline. */

import { useAnswer, useRun } from "../data/hooks";
import { stretch } from "../data/source";
import { count } from "../lib/units";
import { update, view } from "../state/view";
import { Panel } from "../ui/Panel";
import { Pipeline } from "./Pipeline";
import { Saves } from "./saves/Saves";

export function Side() {
  const { source, overview } = useRun();
  const { findings, saves } = overview;
  const selection = source.frozen ? null : view.selection.value;
  const whole = useAnswer("pipeline", {});
  const selected = useAnswer("pipeline", selection && stretch(selection));
  const pipeline = selected.data || selected.error ? selected : whole;
  const hasInput = whole.error || whole.data?.stages.length || whole.data?.wait_us;
  if (saves.length === 0 && !hasInput) return null;
  const faulty = findings
    .filter((finding) => finding.severity === "fault")
    .map((finding) => finding.focus.panel)
    .find((panel) => panel === "saves" || panel === "pipeline");
  const side = view.side.value ?? faulty ?? (saves.length ? "saves" : "pipeline");

  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    const other = side === "saves" ? "pipeline" : "saves";
    update({ side: other });
    document.getElementById(`tab-${other}`)?.focus();
  }

  const tab = (name: "saves" | "pipeline", label: string, badge = 0) => (
    <button
      type="button"
      role="tab"
      id={`tab-${name}`}
      aria-selected={side === name}
      tabIndex={side === name ? 0 : -1}
      onClick={() => update({ side: name })}
      onKeyDown={onKeyDown}
    >
      {label} {badge > 0 && <span class="badge">{count(badge)}</span>}
    </button>
  );
  return (
    <Panel name="side" label="Saves and input pipeline">
      <div class="tabs" role="tablist">
        {tab("saves", "Saves", saves.filter(({ kind }) => kind === "save").length)}
        {tab("pipeline", "Input pipeline")}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so keys must reach it */}
      <div class="tab-panel" role="tabpanel" aria-labelledby={`tab-${side}`} tabIndex={0}>
        {side === "saves" ? <Saves /> : <Pipeline {...pipeline} />}
      </div>
    </Panel>
  );
}
