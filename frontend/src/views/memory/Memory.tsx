/** What holds the memory at a step's peak; or as it ran out, with the cures. */

import type * as api from "../../api";
import { useAnswer, useRun } from "../../data/hooks";
import { stretch } from "../../data/source";
import { bytes } from "../../lib/units";
import { view } from "../../state/view";
import { Bar, Code, Prose, Swatch } from "../../ui/controls";
import { Failure, Panel } from "../../ui/Panel";
import { Curve } from "./Curve";
import { KINDS } from "./kinds";

const IN_SIGHT = 9;

export function Memory() {
  const selection = useRun().source.frozen ? null : view.selection.value;
  const { data, error } = useAnswer("memory", stretch(selection));
  if (!data?.peak_bytes || !data.kinds) return <Failure error={error} />;
  const { peak_bytes: peak, kinds, phase, layer, layers, curve, cures } = data;
  return (
    <Panel name="memory" label="Memory">
      <header>
        <h2>Memory</h2>
        <span>
          <b>{bytes(peak)}</b> {data.basis === "failure" ? "as it ran out" : "at the peak"}
          {phase && `, in the ${phase} phase`}
          {phase && layer && <Prose text={` of \`${layer}\``} />}
        </span>
      </header>
      <Failure error={error} />
      <div class="pair memory">
        <div>
          {curve ? <Curve curve={curve} /> : <Stack kinds={kinds} whole={peak} />}
          <ul class="legend" aria-label="Kinds of memory">
            {KINDS.filter(({ name }) => kinds[name]).map(({ name, color }) => (
              <li key={name}>
                <Swatch color={color} /> {name} <b>{bytes(kinds[name])}</b>
              </li>
            ))}
          </ul>
          {cures.length > 0 && <Cures cures={cures} />}
        </div>
        {layers.length > 0 && (
          <table class="memory-layers" aria-label="The layers that hold most">
            <tbody>
              {layers.slice(0, IN_SIGHT).map((one) => (
                <tr key={one.name}>
                  <th scope="row" title={one.name}>
                    {one.name}
                  </th>
                  <td>
                    <Stack kinds={one.kinds} whole={layers[0].bytes} />
                  </td>
                  <td class="number">{bytes(one.bytes)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </div>
      <p class="note">
        <Prose text={data.note} />
      </p>
    </Panel>
  );
}

function Stack({ kinds, whole }: { kinds: Record<string, number>; whole: number }) {
  return <Bar parts={KINDS.map(({ name, color }) => [kinds[name] / whole, color])} />;
}

function Cures({ cures }: { cures: api.Cure[] }) {
  return (
    <ol class="memory-cures" aria-label="Cures">
      {cures.map(({ id, advice, peak_bytes, fits, code }) => (
        <li key={id}>
          <Prose text={advice} /> Predicted peak: <b>{bytes(peak_bytes)}</b>
          {fits ? "." : ", which is not enough by itself."}
          {code && <Code text={code} />}
        </li>
      ))}
    </ol>
  );
}
