/** A bar for each epoch, where plain Keras logs tell when epochs ended. */

import type { EpochTime } from "../../api";
import { useRun } from "../../data/hooks";
import { clamp, largest } from "../../lib/range";
import { count, duration, plural } from "../../lib/units";
import { select } from "../../state/view";
import { Facts, hideTip, showTip } from "../../ui/Tooltip";

/** With fewer epochs, the bars keep the width that they would have with this many. */
const FEWEST_SLOTS = 30;

const seconds = ({ start, end }: EpochTime) => end - start;

export function Epochs() {
  const epochs = useRun().overview.logged_epochs;
  if (epochs.length === 0) return null;
  const times = epochs.map(seconds).sort((a, b) => a - b);
  const median = (times[(times.length - 1) >> 1] + times[times.length >> 1]) / 2;
  const longest = largest(times);
  const slots = Math.max(epochs.length, FEWEST_SLOTS);
  const bars = epochs.map((epoch, i) => `M${i} 1v${-seconds(epoch) / longest}h0.85V1z`);

  function epochAt({ currentTarget, clientX }: MouseEvent): EpochTime | undefined {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    return epochs[clamp(Math.floor(((clientX - left) / width) * slots), 0, slots - 1)];
  }

  const tip = (epoch?: EpochTime) =>
    epoch && (
      <Facts
        title={`Epoch ${count(epoch.number)}`}
        facts={[["Duration", `≈ ${duration(seconds(epoch))}`]]}
      />
    );
  return (
    <section class="epochs" aria-label="Epoch time">
      <header>
        <h2>Epoch time</h2>
        <p class="statistics">
          <span>
            median <b>≈ {duration(median)}</b>
          </span>
          <span>longest ≈ {duration(longest)}</span>
          <span>{plural(epochs.length, "epoch")} in the whole run</span>
          <span>Estimated from when Keras wrote its summaries, so validation is included.</span>
        </p>
      </header>
      <svg
        role="img"
        aria-label="The duration of each epoch"
        viewBox={`0 0 ${slots} 1`}
        preserveAspectRatio="none"
        onPointerMove={(event) => showTip(event, tip(epochAt(event)))}
        onPointerLeave={hideTip}
        onPointerUp={(event) => {
          const epoch = epochAt(event);
          select(epoch ? [epoch.start, epoch.end] : null);
        }}
      >
        <path d={bars.join("")} />
      </svg>
    </section>
  );
}
