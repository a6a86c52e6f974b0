/** The HTML report's entry point: the tab's views, on the data in the page. */

import type { ReportData } from "../api";
import { embedded } from "../data/embedded";
import { joinPage } from "../state/host";
import { update, view } from "../state/view";
import { App } from "../views/App";
import { Omissions } from "../views/Notices";
import { mount } from "./mount";

function show(): void {
  const data: ReportData = JSON.parse(document.getElementById("steptime-data")?.textContent ?? "");
  joinPage();
  const run = view.run.value ?? data.comparison?.new ?? null;
  update({ run, base: null, lanes: "device" });
  mount(
    <>
      <App source={embedded(data)} comparison={data.comparison} />
      <Omissions sentences={data.omitted} />
    </>,
  );
}

if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", show);
else show();
