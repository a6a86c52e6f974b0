/** What happened inside one save: its `session.run` calls, and the sampled Python stacks. */

import type { SaveDetail, SaveRow } from "../../api";
import { useAnswer } from "../../data/hooks";
import { lastAtMost } from "../../lib/range";
import { count, duration, plural } from "../../lib/units";
import { Failure } from "../../ui/Panel";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";
import { saveDuration, saveTitle } from "./describe";
import { FlameGraph } from "./FlameGraph";

export function SaveInside({ save }: { save: SaveRow }) {
  const { data, error } = useAnswer("save", { id: save.id });
  return (
    <section class="save-inside" aria-label="Inside the save">
      <h3>
        {saveTitle(save)}{" "}
        <span class="muted">{[save.api, save.where, save.path].filter(Boolean).join(" · ")}</span>
      </h3>
      {save.error && <p class="alarming">It failed: {save.error}</p>}
      {save.background_s !== null && (
        <p>
          It blocked for {saveDuration(save)}, and went on for {duration(save.background_s)} in the
          background.
        </p>
      )}
      <Failure error={error} />
      {data && data.call_count > 0 && <Calls detail={data} />}
      {data?.flame && <FlameGraph root={data.flame} />}
      {data && !data.flame && save.basis === "measured" && (
        <p class="muted">
          No Python stack {save.state === "running" ? "has been sampled yet" : "was sampled"} during
          it.
        </p>
      )}
    </section>
  );
}

/** The strip's width in its own units. */
const UNITS = 1000;

function Calls({
  detail: { save, calls, call_count, call_s, first_calls },
}: {
  detail: SaveDetail;
}) {
  const origin = save.start ?? 0;
  const scale = UNITS / (save.duration_s || 1);
  const lefts = calls.map((call) => (call.start - origin) * scale);
  /** Alternate calls get alternate shades, so that neighbours do not fuse. */
  const path = (parity: number) =>
    calls
      .map((call, i) => {
        const width = Math.max(call.duration_s * scale, 0.5);
        return i % 2 === parity ? `M${lefts[i]} 0h${width}v1h${-width}z` : "";
      })
      .join("");

  function onPointerMove(event: PointerEvent) {
    const { left, width } = (event.currentTarget as Element).getBoundingClientRect();
    const i = Math.max(0, lastAtMost(lefts, ((event.clientX - left) / width) * UNITS));
    showTip(
      event,
      <Facts
        title={calls[i].name}
        facts={[
          ["Duration", duration(calls[i].duration_s)],
          ["Into the save", duration(calls[i].start - origin)],
        ]}
      />,
    );
  }

  return (
    <>
      <p>
        <b>{plural(call_count, "session.run call")}</b> took {duration(call_s)}
        {first_calls > 0 && `; ${count(first_calls)} fetched something new to the session`}
        {calls.length < call_count && `; ${count(calls.length)} are drawn`}.
      </p>
      {calls.length > 0 && (
        <svg
          class="calls"
          role="img"
          aria-label="The calls over the save's duration"
          viewBox={`0 0 ${UNITS} 1`}
          preserveAspectRatio="none"
          onPointerMove={onPointerMove}
          onPointerLeave={hideTip}
        >
          <path d={path(0)} />
          <path d={path(1)} opacity={0.55} />
        </svg>
      )}
    </>
  );
}
