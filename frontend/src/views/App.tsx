/** The whole page: finds the runs, keeps the open one current, and lays out its panels. */

import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { Comparison, RunList } from "../api";
import { RunContext, SelectionContext, useAnswer, usePolled, useRun } from "../data/hooks";
import { type DataSource, seenBy, stretch } from "../data/source";
import { assignHues, type Hues } from "../lib/palette";
import { correct } from "../state/address";
import { reloads, theme } from "../state/host";
import { useOrigin } from "../state/origin";
import { openRun, view } from "../state/view";
import { Failure } from "../ui/Panel";
import { Compare, ComparisonCard, NoComparison } from "./Compare";
import { Charts } from "./charts/Charts";
import { Fits } from "./Fits";
import { Layers } from "./layers/Layers";
import { Memory } from "./memory/Memory";
import { NoRuns, Notices, Progress } from "./Notices";
import { RunTable } from "./RunTable";
import { Ranks } from "./ranks/Ranks";
import { Side } from "./Side";
import { Summary } from "./summary/Summary";
import { RunPickers, RunTools } from "./Toolbar";
import { Timeline } from "./timeline/Timeline";
import { YourCode } from "./YourCode";

/** How long to wait before asking again, in milliseconds. */
const WAIT = { unfinished: 300, run: 2000, noRuns: 2000, runs: 10_000 };

/** With more runs than this, the table of runs is open at first. */
const FEW_RUNS = 8;
/** A longer name may not fit in the picker, so it is also written out. */
const LONG_NAME = 30;

/** `logs@1` is a job in `logs`, and may exist before the list has it. */
const isIn = ({ runs }: RunList, name: string) =>
  [name, name.replace(/@\d+$/, "")].some((one) => runs.includes(one));

interface AppProps {
  source: DataSource;
  /** A report's own comparison. */
  comparison?: Comparison | null;
}

export function App({ source, comparison }: AppProps) {
  const { data: list, error } = usePolled(source.runs, ({ runs, scanning }) => {
    if (source.frozen) return null;
    if (scanning) return WAIT.unfinished;
    return runs.length ? WAIT.runs : WAIT.noRuns;
  });
  const wanted = view.run.value;
  const rank = source.frozen ? null : view.rank.value;
  const seen = useMemo(() => seenBy(source, rank), [source, rank]);
  const known = wanted !== null && list !== undefined && isIn(list, wanted);
  // A link's run may be one that the search has yet to reach.
  const run = known ? wanted : wanted !== null && list?.scanning ? undefined : list?.runs[0];
  useEffect(() => {
    if (!list || run === undefined || wanted !== null) return;
    correct({ run, runs: view.runs.value || list.runs.length > FEW_RUNS });
  }, [run, wanted]);

  const fixed = comparison && <ComparisonCard comparison={comparison} />;
  if (!list || (run === undefined && list.scanning)) {
    return error ? <Failure error={error} /> : <Progress label="Looking for runs" />;
  }
  if (run === undefined) return fixed ?? <NoRuns list={list} />;
  if (wanted !== null && !known) {
    return (
      <div class="card welcome">
        <h2>There is no run named “{wanted}” here</h2>
        <button type="button" class="button" onClick={() => openRun(run)}>
          Open {run}
        </button>
      </div>
    );
  }
  return (
    <div class="page">
      <div class="toolbar-backdrop" />
      <RunPickers runs={list.runs} run={run} inReport={source.frozen} />
      {view.runs.value && <RunTable source={source} names={list.runs} current={run} />}
      <Run key={`${run}#${rank}`} source={seen} list={list} name={run}>
        {fixed}
      </Run>
    </div>
  );
}

interface RunProps {
  source: DataSource;
  list: RunList;
  name: string;
  children: ComponentChildren;
}

function Run({ source, list, name, children }: RunProps) {
  const { data: overview, error } = usePolled(
    () => source.ask(name, "overview", {}),
    ({ progress }) => (source.frozen ? null : progress ? WAIT.unfinished : WAIT.run),
  );
  const hues = useRef<Hues>(new Map());
  const { dark } = theme.value;
  const palette = useMemo(() => {
    hues.current = assignHues(overview?.top_layers ?? [], hues.current);
    return { hues: hues.current, dark };
  }, [overview?.top_layers.join("\n"), dark]);
  const run = useMemo(() => overview && { source, overview, palette }, [overview, palette]);

  if (!run) {
    return (
      <div class="panels">
        {error ? <Failure error={error} /> : <Progress label={`Opening ${name}`} />}
      </div>
    );
  }
  return (
    <RunContext.Provider value={run}>
      <Panels list={list} error={error}>
        {children}
      </Panels>
    </RunContext.Provider>
  );
}

function Panels(props: { list: RunList; error?: string; children: ComponentChildren }) {
  const { source, overview } = useRun();
  const { name, progress, scope, steps } = overview;
  const { list } = props;
  const base = view.base.value;
  const selection = view.selection.value;
  const summary = useAnswer("summary", selection && stretch(selection));
  useOrigin(overview);
  // Opening a run can turn up other jobs in its directory, which its notices name.
  const unlisted = Object.keys(overview.siblings).filter((one) => !list.runs.includes(one));
  useEffect(() => {
    if (unlisted.length > 0 && !source.frozen) reloads.value++;
  }, [unlisted.join("\n")]);
  const partial =
    scope === null || view.rank.value !== null
      ? []
      : [`This report covers only ${scope}, not the whole run.`];
  return (
    <SelectionContext.Provider value={summary}>
      <RunTools />
      <div class="panels">
        <Failure error={props.error && `${props.error} Trying again…`} />
        {name.length > LONG_NAME && <p class="run-name">{name}</p>}
        {progress && <Progress label="Reading the logs" {...progress} />}
        <Notices notices={[...partial, ...list.notices, ...overview.notices]} />
        {props.children}
        {base !== null &&
          (isIn(list, base) || list.scanning ? (
            <Compare key={base} base={base} />
          ) : (
            <NoComparison reason={`Cannot compare with “${base}”: there is no such run here.`} />
          ))}
        <Summary />
        <Charts />
        {overview.ranks > 0 && <Ranks />}
        <Fits />
        <div class="split">
          <Layers />
          <Side />
        </div>
        <Memory />
        {overview.recorded && <YourCode />}
        {(steps.count > 0 || overview.busy.length > 0) && <Timeline />}
      </div>
    </SelectionContext.Provider>
  );
}
