import { effect } from "@preact/signals";
import { type ComponentChild, render } from "preact";
import { theme } from "../state/host";
import styles from "../styles/index.css";
import { Tooltip } from "../ui/Tooltip";

/** Fills an empty page with `content`. */
export function mount(content: ComponentChild): void {
  const element = (tag: string, properties: object) =>
    Object.assign(document.createElement(tag), properties);
  document.documentElement.lang = "en";
  document.title ||= "Step Time";
  document.head.append(
    element("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    element("style", { textContent: styles }),
  );
  effect(() => void theme.value); // reading the theme applies it
  render(
    <>
      <h1 class="unseen">Step Time</h1>
      {content}
      <Tooltip />
    </>,
    document.body.appendChild(document.createElement("main")),
  );
}
