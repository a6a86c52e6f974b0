/** Keeps the view in the page's address, so that links, reloads and Back work. */

import { effect } from "@preact/signals";
import { holdsView, readLink, type ViewState, writeLink } from "./link";
import { snapshot, update } from "./view";

/** Browsers limit how often the address may change, and a pan changes the view on every frame. */
const LINK_DELAY_MS = 200;

let isCorrection = false;

/** Changes the view without adding an entry to the browser's history. */
export function correct(changes: Partial<ViewState>): void {
  isCorrection = true;
  update(changes);
}

/** The part of a view whose changes Back undoes. Zooming and sorting add no entries. */
function milestone(hash: string): string {
  const { run, base, runs, rank, selection, layer } = readLink(hash);
  return JSON.stringify([run, base, runs, rank, selection, layer]);
}

/** Also follows a link that is pasted into `page`'s address bar. */
export function followAddress(page: Window, isOurs: () => boolean): void {
  const write = () => {
    const before = page.location.hash;
    const hash = writeLink(before, snapshot());
    // Inside a notebook, the history belongs to the notebook.
    const mayPush = page === page.top && !isCorrection && holdsView(before);
    isCorrection = false;
    if (!isOurs() || hash === before) return;
    const address = new URL(page.location.href);
    address.hash = hash;
    const method = mayPush && milestone(hash) !== milestone(before) ? "pushState" : "replaceState";
    try {
      page.history[method](page.history.state, "", address);
    } catch {
      // A sandboxed frame may not change its address. The view works without it.
    }
  };
  update(readLink(page.location.hash));
  let timer: ReturnType<typeof setTimeout> | undefined;
  const writeLater = () => {
    clearTimeout(timer);
    timer = setTimeout(write, LINK_DELAY_MS);
  };
  effect(() => {
    snapshot();
    writeLater();
  });
  // Back changes the address at once, but `hashchange` comes later. A write in between would put
  // the old view back as a new entry, and so discard the entries ahead.
  page.addEventListener("popstate", writeLater);
  page.addEventListener("hashchange", ({ newURL }) => {
    const { hash } = new URL(newURL);
    if (isOurs() && holdsView(hash)) update(readLink(hash));
    else write();
  });
}
