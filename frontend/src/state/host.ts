/**
 * The page around the views: its address, its theme and its reload button. Inside TensorBoard that
 * is the parent window, none of which is a stable API, so each part may be missing.
 */

import { computed, effect, signal } from "@preact/signals";
import { holdsView, readLink, writeLink } from "./link";
import { snapshot, update } from "./view";

/** Browsers limit how often the address may change, and a pan changes the view on every frame. */
const LINK_DELAY_MS = 200;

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
    font: `11px ${read("font")}`,
  };
});

export type Theme = typeof theme.value;

/** Keeps the view in `page`'s address, and follows a link that is pasted there. */
function followAddress(page: Window, isOurs: () => boolean): void {
  const write = () => {
    const hash = writeLink(page.location.hash, snapshot());
    if (!isOurs() || hash === page.location.hash) return;
    const address = new URL(page.location.href);
    address.hash = hash;
    page.history.replaceState(page.history.state, "", address);
  };
  update(readLink(page.location.hash));
  effect(() => {
    snapshot();
    const timer = setTimeout(write, LINK_DELAY_MS);
    return () => clearTimeout(timer);
  });
  page.addEventListener("hashchange", ({ newURL }) => {
    const { hash } = new URL(newURL);
    if (isOurs() && holdsView(hash)) update(readLink(hash));
    else write();
  });
}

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
