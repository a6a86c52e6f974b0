/** What is known about a span: in the tooltip, and below the lanes once it is selected. */

import { useEffect, useState } from "preact/hooks";
import type { Place, SpanDetail } from "../../api";
import { type OpenRun, useLatest, useRun } from "../../data/hooks";
import { laneName } from "../../lib/names";
import { layerColor, PHASES } from "../../lib/palette";
import { bytes, count, duration, instant, plural } from "../../lib/units";
import { toggleLayer, update } from "../../state/view";
import { Swatch } from "../../ui/controls";
import { IconButton } from "../../ui/Icon";
import { type Fact, Facts } from "../../ui/Tooltip";
import { saveFacts, saveTitle } from "../saves/describe";
import { goToSpan } from "./moves";
import { type Item, isSpan } from "./scene";

/** The pointer must rest this long before the server is asked for more. */
const REST_MS = 80;
const LINKS_IN_SIGHT = 6;

const sizeFacts = (span: SpanDetail): Fact[] => [
  ["Shapes", span.shapes],
  ["Allocated", span.bytes ? bytes(span.bytes) : null],
];

export function ItemTip({ run, item, strings }: { run: OpenRun; item: Item; strings: string[] }) {
  const { i } = item;
  const { lane } = item.track;
  const id = isSpan(item) && lane.count[i] === 1 ? lane.span[i] : null;
  const [rested, setRested] = useState<number | null>(null);
  useEffect(() => {
    const timer = setTimeout(() => setRested(id), REST_MS);
    return () => clearTimeout(timer);
  }, [id]);
  const { data } = useLatest(String(rested), async () =>
    rested === null
      ? null
      : run.source.ask(run.overview.name, "span", { id: rested, start: null, name: "" }),
  );
  const detail = data?.id === id ? data : null;

  const name = strings[lane.name[i]];
  if (lane.count[i] > 1) {
    const noun = { steps: "step", saves: "save", ops: "op", stages: "span", other: "span" }[
      lane.kind
    ];
    const facts: Fact[] = [
      ["Within", duration(lane.duration[i])],
      ["Longest", name],
    ];
    return (
      <Facts
        title={`${plural(lane.count[i], noun)}: click to ${lane.kind === "steps" ? "select" : "zoom in"}`}
        facts={facts}
      />
    );
  }
  const save = lane.kind === "saves" && run.overview.saves.find((s) => s.id === lane.span[i]);
  if (save) return <Facts title={saveTitle(save)} facts={saveFacts(save)} />;
  const inputs = detail?.inputs.map((input) => input.name) ?? [];
  const more = inputs.length - 3;
  return (
    <Facts
      title={name}
      facts={[
        ["Duration", duration(lane.duration[i])],
        ["Layer", strings[lane.layer[i]]],
        ["Phase", PHASES[lane.phase[i] - 1]],
        ["Type", strings[lane.type[i]]],
        ["Kernel", strings[lane.kernel[i]]],
        ...(detail ? sizeFacts(detail) : []),
        ["Inputs", inputs.slice(0, 3).join("\n") + (more > 0 ? `\nand ${count(more)} more` : "")],
      ]}
    />
  );
}

export function SelectedSpan({ span }: { span: SpanDetail }) {
  const { palette } = useRun();
  const { layer } = span;
  const layerLink = layer !== null && (
    <>
      <Swatch color={layerColor(palette, layer)} />{" "}
      <button type="button" class="link" onClick={() => toggleLayer(layer)}>
        {layer}
      </button>
      {span.inferred && <span class="muted"> (inferred from the data flow)</span>}
    </>
  );
  const links = (spans: Place[]) =>
    spans.length > 0 && <Links links={spans.map((one) => ({ name: one.name, span: one }))} />;
  return (
    <section class="selected-span" aria-label="Selected span" aria-live="polite">
      <header>
        <h3>{span.name}</h3>
        <span class="spacer" />
        <button type="button" class="link" onClick={() => goToSpan(span)}>
          Zoom to it
        </button>
        <IconButton icon="close" label="Clear the span" onClick={() => update({ span: null })} />
      </header>
      <div class="selected-span-facts">
        <Facts
          facts={[
            ["Duration", <b key="duration">{duration(span.duration)}</b>],
            ["Layer", layerLink],
            ["Phase", span.phase],
            ["Type", span.type],
          ]}
        />
        <Facts
          facts={[
            [
              "Start",
              instant(span.start, 1e-6) + (span.step === null ? "" : `, step ${count(span.step)}`),
            ],
            ["Device", laneName(span.device)],
            ...sizeFacts(span),
          ]}
        />
        <Facts
          key={span.id}
          facts={[
            ["Inputs", span.inputs.length > 0 && <Links key="in" links={span.inputs} />],
            ["Used by", links(span.consumers)],
            ["Kernel", span.kernel],
            ["Launched by", links(span.launch ? [span.launch] : [])],
            ["Launches", links(span.kernels)],
            ["Note", span.note],
          ]}
        />
      </div>
    </section>
  );
}

function Links({ links }: { links: { name: string; span: Place | null }[] }) {
  const [all, setAll] = useState(false);
  const shown = all ? links : links.slice(0, LINKS_IN_SIGHT);
  return (
    <ul>
      {shown.map(({ name, span }, i) => (
        <li key={i}>
          {span ? (
            <button type="button" class="link" onClick={() => goToSpan(span)}>
              {name}
            </button>
          ) : (
            name
          )}
        </li>
      ))}
      {shown.length < links.length && (
        <li>
          <button type="button" class="link" onClick={() => setAll(true)}>
            and {count(links.length - shown.length)} more
          </button>
        </li>
      )}
    </ul>
  );
}
