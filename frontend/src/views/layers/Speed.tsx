/** The whole run's FLOP/s, and where `torch.compile` broke its graph. */

import { useRun } from "../../data/hooks";
import { plural } from "../../lib/units";
import { Prose } from "../../ui/controls";

export function Speed() {
  const { speed, graph_breaks: breaks } = useRun().overview;
  return (
    <>
      {speed.note && (
        <p class="note">
          <Prose text={speed.note} />
        </p>
      )}
      {breaks.length > 0 && (
        <details class="note">
          <summary>{plural(breaks.length, "graph break")}</summary>
          <ul>
            {breaks.map(({ where, reason }) => (
              <li key={`${where} ${reason}`}>
                {where && <code>{where}</code>} <Prose text={reason} />
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}
