/**
 * The page around the views: its address, its theme and its reload button. Inside TensorBoard that
 * is the parent window, none of which is a stable API, so each part may be missing.
 */

import { computed, signal } from "@preact/signals";
import { followAddress } from "./address";

const dark = signal(false);

/** Counts the presses of TensorBoard's reload button. */
export const reloads = signal(0);

/** The style sheet's colours for the current theme, for what is drawn on a canvas. */
export const theme = computed(() => {
  document.documentElement.dataset.theme = dark.value ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  const read = (name: string) => {
    const value = style.getPropertyValue(`--${name}`).trim();
    return value.replace(/^#(.)(.)(.)$/, "#$1$1$2$2$3$3"); // the minifier shortens colours
  };
  return {
    dark: dark.value,
    surface: read("surface"),
    sunken: read("sunken"),
    text: read("text"),
    muted: read("muted"),
    line: read("line"),
    accent: read("accent"),
    steps: read("compute"),
    saves: read("saves"),
    input: read("input"),
    python: read("python"),
    waiting: read("waiting"),
    font: `11px ${read("font")}`,
  };
});

export type Theme = typeof theme.value;

/** For a page that stands alone. */
export function joinPage(): void {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  dark.value = preference.matches;
  preference.addEventListener("change", () => {
    dark.value = preference.matches;
  });
  followAddress(window, () => true);
}

export function joinTensorBoard(): void {
  const frame = window.frameElement; // null unless the parent is of our origin
  if (!frame) {
    joinPage();
    return;
  }
  const { body } = parent.document;
  const readTheme = () => {
    dark.value = body.classList.contains("dark-mode");
  };
  readTheme();
  new MutationObserver(readTheme).observe(body, { attributeFilter: ["class"] });
  followAddress(parent, () => /^#steptime(&|$)/.test(parent.location.hash));
  Object.assign(frame, { title: "Step Time", reload: () => reloads.value++ });
}

/** TensorBoard keeps the frame of a tab that is not showing, at no height. */
export const isShowing = () => !document.hidden && window.innerHeight > 0;
