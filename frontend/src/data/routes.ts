/** The plugin's routes as a `DataSource`. Addresses are relative, so any path prefix works. */

import type { DataSource } from "./source";

function address(route: string, params: object): string {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  return `${route}?${new URLSearchParams(given)}`;
}

async function get<T>(route: string, params: object): Promise<T> {
  const response = await fetch(address(route, params)).catch(() => {
    throw new Error("TensorBoard does not answer.");
  });
  if (response.ok) return response.json();
  const explained = response.headers.get("Content-Type")?.startsWith("text/plain");
  if (explained) throw new Error(await response.text());
  throw new Error(`TensorBoard failed with status ${response.status}; its log says why.`);
}

export const routes: DataSource = {
  frozen: false,
  runs: () => get("runs", {}),
  ask: (run, question, params) => get(question, { run, ...params }),
  traceUrl: (run, options) => address("trace", { run, ...options }),
};
