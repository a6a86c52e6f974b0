import { useSignalEffect } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Hint } from "../api";
import { useRun } from "../data/hooks";
import { type PanelName, revealed } from "../state/view";
import { Code, Prose } from "./controls";
import { Icon } from "./Icon";

/** A card that a finding can jump to. */
export function Panel(props: { name: PanelName; label: string; children: ComponentChildren }) {
  const card = useRef<HTMLElement>(null);
  useSignalEffect(() => {
    if (revealed.value?.panel !== props.name || !card.current) return;
    revealed.value = null;
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    card.current.focus({ preventScroll: true });
    card.current.scrollIntoView({ block: "nearest", behavior: calm ? "auto" : "smooth" });
    card.current.animate({ boxShadow: ["0 0 0 3px var(--accent)", "0 0 0 3px transparent"] }, 1600);
  });
  return (
    <section class={`card panel-${props.name}`} aria-label={props.label} tabIndex={-1} ref={card}>
      {props.children}
    </section>
  );
}

export function Failure({ error }: { error: string | undefined }) {
  return error ? (
    <p class="failure" role="alert">
      <Icon name="fault" /> {error}
    </p>
  ) : null;
}

/** What this run lacks on a topic, and how to get it. Beside content, the command waits for a click. */
export function Hints({ topic, inFull = false }: { topic: Hint["topic"]; inFull?: boolean }) {
  const hints = useRun().overview.hints.filter((hint) => hint.topic === topic);
  const [asked, setAsked] = useState(false);
  const open = inFull || asked;
  return (
    <>
      {hints.map(({ text, code }) => (
        <div class="hint" key={text}>
          <p>
            <Prose text={text} />{" "}
            {code && !inFull && (
              <button
                type="button"
                class="link"
                aria-expanded={open}
                onClick={() => setAsked(!asked)}
              >
                How
              </button>
            )}
          </p>
          {code && open && <Code text={code} />}
        </div>
      ))}
    </>
  );
}

/** Stands in for a panel's content. */
export function Nothing({ title, topic }: { title: string; topic?: Hint["topic"] }) {
  const reading = useRun().overview.progress !== null;
  return (
    <div class="nothing">
      <p class="nothing-title">{reading ? "Reading the logs…" : title}</p>
      {topic && !reading && <Hints topic={topic} inFull />}
    </div>
  );
}
