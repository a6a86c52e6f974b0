/**
 * What the server answers, route by route. The Python twins are in `tb_steptime/analysis/`.
 *
 * Every route is a GET below the plugin's base. All but `runs` and `run_table` take `run`, a name.
 * Times (`start`, `end`, `from`, `to`) are seconds since the run began. `from` and `to` are
 * optional and select a stretch of the run. Errors are plain text with status 400, 404 or 500.
 */

/** `runs` */
export interface RunList {
  runs: string[];
  /** The directories that were searched. */
  searched: string[];
  /** The first search has not finished: ask again. */
  scanning: boolean;
  notices: string[];
}

/** `run_table`: a row for each run. Ask again while some are pending. */
export interface RunTable {
  rows: RunRow[];
}

export interface RunRow {
  name: string;
  steps: StepStats | null;
  budget: Budget | null;
  state: Verdict["state"] | "pending" | "failed";
  /** The first fault; without one, the verdict or the reason for the failure. */
  finding: string;
  live: boolean;
}

/** `overview`: the whole run. Cheap to ask again; each call looks for new data. */
export interface Overview {
  name: string;
  /** Changes whenever any response about this run may have changed. */
  version: string;
  /** Set while files are being read; the answers cover what has been read so far. */
  progress: { done_bytes: number; total_bytes: number } | null;
  /** Epoch seconds of time 0; null where the logs have no wall clock. */
  origin: number | null;
  /** The axis runs from 0 to here. */
  duration_s: number;
  /** Whether the recorder wrote some of the logs. */
  recorded: boolean;
  steps: StepStats;
  budget: Budget;
  /** Costliest first, faults before information. */
  findings: Finding[];
  verdict: Verdict;
  /** The peak tensor memory on an accelerator; null if it was not recorded. */
  device_peak_bytes: number | null;
  saves: Save[];
  /** The heaviest layers, at most 8, none inside another: those that get a colour of their own. */
  top_layers: string[];
  /** The time ranges that hold traced spans or saves, in order. The rest can be folded. */
  busy: [number, number][];
  /** Files that could not be read, or were read only in part. */
  notices: string[];
  /** What is missing from this run, and how to get it. */
  hints: Hint[];
  fits: Fit[];
  restarts: Restart[];
  /** A recorder is still writing to its logs. */
  live: boolean;
  /** Set in a report on part of a run, such as "steps 10 to 20". */
  scope: string | null;
  /** In plain logs: the epochs, estimated from when Keras wrote each one's summaries. */
  logged_epochs: Epoch[];
  /** The other runs in the same directory, each with its start in epoch seconds. */
  siblings: Record<string, number>;
}

/** `summary?from=&to=`. A step is selected if at least half of it lies in the range. */
export interface Summary {
  budget: Budget;
  steps: StepStats;
  /** The lowest and highest step number, of the kind in `steps`. */
  first: number | null;
  last: number | null;
  /** How many traced steps of any kind a download would hold. */
  traces: number;
}

export interface Epoch {
  /** From 1. */
  number: number;
  start: number;
  end: number;
}

/** One call of `fit`, or one period of training one model in a custom loop. */
export interface Fit {
  /** From 1. */
  number: number;
  where: string | null;
  /** The model's name. */
  model: string | null;
  start: number;
  end: number;
  epochs: number | null;
  steps: number;
  traced: number;
  median_s: number | null;
  compile_s: number | null;
  evaluation_s: number;
  save_s: number;
  batch_size: number | null;
  examples_per_s: number | null;
  /** Its first epochs, at most 2,000 in a run, numbered from 1. */
  epoch_times: Epoch[];
}

export interface Restart {
  start: number;
  /** The first step after it. */
  step: number;
  downtime_s: number;
  repeated_steps: number;
  checkpoint: string | null;
}

export interface Hint {
  topic: "steps" | "traces" | "layers" | "memory" | "saves" | "pipeline";
  text: string;
  /** A command or code to copy. */
  code: string | null;
}

/** Statistics of the main kind of step. */
export interface StepStats {
  kind: string | null;
  count: number;
  traced: number;
  median_s: number | null;
  p95_s: number | null;
  basis: "measured" | "estimated" | "traced" | "none";
  /** Where the step times come from, as a sentence. */
  source: string;
  /** Steps of every kind. */
  kinds: Record<string, number>;
  batch_size: number | null;
  examples_per_s: number | null;
}

export interface Budget {
  total_s: number;
  /** They add up to `total_s`. Empty parts are left out. */
  parts: {
    id:
      | "startup"
      | "compute"
      | "input"
      | "saves"
      | "evaluation"
      | "python"
      | "recorder"
      | "repeated"
      | "downtime"
      | "finish"
      | "unknown";
    label: string;
    seconds: number;
    basis: "measured" | "extrapolated" | "bounded" | "estimated";
  }[];
}

export interface Finding {
  id: string;
  subject: string;
  /** One sentence: the cause and its size. */
  summary: string;
  cost_s: number;
  severity: "fault" | "info";
  where: string | null;
  evidence: string;
  /** Prose. */
  fix: string;
  /** Code to paste. */
  fix_code: string | null;
  /** Where the tab shows the evidence. */
  focus: {
    panel: "steps" | "layers" | "saves" | "pipeline" | "timeline" | "code";
    start: number | null;
    end: number | null;
    layer: string | null;
    save: number | null;
  };
}

export interface Verdict {
  state: "crashed" | "stuck" | "faults" | "incomplete" | "too-little" | "no-fault";
  text: string;
  /** The rules that could not run. */
  unchecked: { reason: string; ids: string[] }[];
  /** A command that would log more. */
  code: string | null;
  /** If faults were found: why others may have been missed. */
  caveat: string | null;
}

/** `patch`: the faults' edits. */
export interface Patch {
  outcomes: {
    /** An index into the overview's findings. */
    finding: number;
    id: string;
    where: string | null;
    does: string;
    changes_results: boolean;
    /** Whether it can change results, and what it assumes. */
    notes: string;
    /** Why it is not in the diff. */
    refused: string | null;
  }[];
  /** Only the changed lines, without strings' text or comments. Empty in an HTML report. */
  diff: string;
  directory: string;
  /** The command that prints the whole diff. An HTML report has none. */
  command?: string;
}

/** `code?from=&to=`: the wall clock by the user's lines. */
export interface CodeLines {
  total_s: number;
  /** The heaviest first. The last has no `where`; with it, they add up to `total_s`. */
  lines: {
    where: string | null;
    text: string | null;
    seconds: number;
    activities: { label: string; seconds: number }[];
  }[];
  note: string;
}

export interface Save {
  id: number;
  kind: "save" | "load";
  step: number | null;
  /** Null if its time is unknown. */
  start: number | null;
  /** With the basis "bounded", an upper bound. While in progress, the time so far. */
  duration_s: number | null;
  basis: "measured" | "bounded" | "unknown";
  /** "unfinished": its process ended, or stopped logging, during the save. */
  state: "done" | "running" | "unfinished" | "failed";
  bytes: number | null;
  api: string | null;
  path: string | null;
  where: string | null;
  /** How long it continued in the background, after blocking training for `duration_s`. */
  background_s: number | null;
  /** Why it failed. */
  error: string | null;
}

/** `save?id=` */
export interface SaveDetail {
  save: Save;
  call_count: number;
  call_s: number;
  /** Calls with a fetch set that the session had not seen. */
  first_calls: number;
  /** The `session.run` calls inside; may be fewer than `call_count`. */
  calls: { start: number; duration_s: number; name: string }[];
  /** The sampled Python stacks, or null. */
  flame: Flame | null;
}

export interface Flame {
  name: string;
  /** `file:line` */
  place: string;
  user: boolean;
  seconds: number;
  children: Flame[];
}

/**
 * `steps?from=&to=&points=`: step time of the main kind, in about `points` buckets, in time order.
 * It reaches one step beyond each end of the stretch.
 */
export interface StepSeries {
  start: number[];
  end: number[];
  /** The first and last step number in the bucket. Numbers go back after a restart. */
  first: number[];
  last: number[];
  mean_s: number[];
  min_s: number[];
  max_s: number[];
  /** Mean time from one step's start to the next one's; null if only `mean_s` is known. */
  period_s: (number | null)[];
  /** The bucket is a model's first step alone, which is often far slower. */
  warmup: boolean[];
  /** The same number for the steps that train one model the same way. */
  model: number[];
  /** Traced steps of every kind (at most 2,000, spread evenly). */
  traced: TracedStep[];
  traced_total: number;
  /** When the run was resumed. */
  restarts: number[];
  /** The process's resident memory. */
  memory: { time: number[]; bytes: number[] };
  /** The peak tensor memory on an accelerator, up to each time. */
  device_memory: { time: number[]; bytes: number[] };
}

/** `neighbour?at=&backwards=0|1`: the traced step whose middle comes next. It wraps around. */
export interface TracedStep {
  number: number;
  kind: string;
  start: number;
  end: number;
  warmup: boolean;
  /** How many steps the call made. */
  count: number;
  model: number;
}

/** `layer_series?metric=op|wall&layer=`: for each traced step of the main kind. */
export interface LayerSeries {
  steps: TracedStep[];
  /**
   * Without `layer`: `top_layers` and the rest, to be stacked; names in brackets are no layers.
   * With it: that layer and all inside it, as "forward", "backward" and "optimizer".
   */
  series: { name: string; us: number[] }[];
  /** Set if the tracing budget allowed only a few traces. */
  note: string | null;
}

/**
 * `layers?from=&to=&group=layer|type|class`, and `ops?from=&to=&group=&name=` for the ops of one
 * row (the heaviest 500, and one row for the rest). Figures are means per traced step.
 */
export interface LayerTable {
  /** How many traced steps of which kind the means are over. */
  steps: number;
  kind: string | null;
  /** Which steps those are, and what was left out, as a sentence. */
  note: string;
  /** Their mean duration, which the rows' wall time adds up to. */
  step_us: number;
  /** Share of compute op time that has a layer. */
  attributed: number | null;
  /** The same, with the loss and the metrics too. */
  owned: number | null;
  has_memory: boolean;
  /** An accelerator ran ops, so `host_us` means something. */
  has_device: boolean;
  /** Heaviest first. An op is in one row only: a parent's row, if any, holds only its own ops. */
  rows: Row[];
  /** When grouped by class: for each class, the time of the layers inside it, by their class. */
  sublayers: Record<string, Row[]>;
}

/** `op_matches?from=&to=&group=&search=`: the matching ops, in rows whose own name doesn't match. */
export interface OpMatches {
  /** By row. Only the heaviest 500 in all. */
  ops: Record<string, Row[]>;
  total: number;
}

export interface Row {
  /** A layer's path with slashes, an op type, a class, or an op. In brackets if it is not a layer: "(optimizer)". */
  name: string;
  /** Rows that are not compute keep their op time in `forward_us`, though they have no phase. */
  kind: "layer" | "compute" | "input" | "communication" | "copy" | "idle";
  /** The layer's class, or the op's type. */
  type: string | null;
  op_us: number;
  forward_us: number;
  backward_us: number;
  optimizer_us: number;
  wall_us: number;
  /** The host's time launching kernels. */
  host_us: number;
  /** The part of the op time whose layer was inferred from the data flow. */
  inferred_us: number;
  /** The bytes allocated. */
  bytes: number;
  executions: number;
  kernels: number;
  /** In eager code, the layer's time outside its ops. It is part of the wall time. */
  python_us: number;
  /** These are null where they are not known, and in tables that are not by layer. */
  parameters: number | null;
  /** The FLOPs of the forward pass. */
  flops: number | null;
  flops_per_s: number | null;
  /** A null size is a dimension that the model does not fix. */
  output_shape: (number | null)[] | null;
  dtype: string | null;
  /** These three add up to `wall_us`. */
  forward_wall_us: number;
  backward_wall_us: number;
  optimizer_wall_us: number;
}

/** `pipeline?from=&to=` */
export interface Pipeline {
  /** Mean per traced step; null without traces. */
  wait_us: number | null;
  step_us: number | null;
  /** Parents (consumers) before their children (inputs). */
  stages: Stage[];
  /** The wait was timed in every step, and the stages' work is from stack samples. */
  every_step: boolean;
  /** Which steps the figures come from. */
  note: string;
}

export interface Stage {
  id: string;
  parent: string | null;
  name: string;
  function: string | null;
  where: string | null;
  /** Its own work per step, on all threads; without waiting for its input. */
  own_us: number;
  calls: number;
  /** The heaviest op types of its function. */
  ops: { type: string; us: number }[];
  bottleneck: boolean;
  /** How much of the wait for input is due to it. */
  delay_share: number;
  /** The recorder's name for it. */
  source: string | null;
}

/**
 * `timeline?from=&to=&resolution=&group=device|layer&layer=&search=`. `resolution` is seconds per
 * pixel: shorter spans come merged into blocks, so the answer stays small at any zoom.
 */
export interface Timeline {
  /** In display order: steps, saves and the user's spans first, then input stages, then ops. */
  lanes: Lane[];
  /** What `Lane.name` and `Lane.layer` index. */
  strings: string[];
  counters: { name: string; time: number[]; bytes: number[] }[];
  /** What this answer leaves out, if anything. */
  note: string | null;
}

export interface Lane {
  /** Stable across requests. */
  id: string;
  /** The heading over it: "Run", "Input pipeline", a device, or "Layers". */
  group: string;
  label: string;
  kind: "steps" | "saves" | "stages" | "ops" | "other";
  /** Equally long columns, one entry for each span or block. */
  start: number[];
  duration: number[];
  depth: number[];
  /** How many spans it stands for. A block carries the name, layer and id of its longest. */
  count: number[];
  name: number[];
  /** -1 without one. */
  layer: number[];
  /** 0 none, 1 forward, 2 backward, 3 optimizer. */
  phase: number[];
  /** For `span` (lanes of ops, stages and other) or `save` (saves); -1 if there are no details. */
  span: number[];
  /** Indices into `strings`, or -1. */
  type: number[];
  kernel: number[];
  /** Whether it is in `layer` and matches `search`; null if neither was given. */
  match: boolean[] | null;
}

/**
 * `span?id=&start=&name=`. Ids change when a run gains files, so `start` and `name` win if given.
 * `find?search=&after=&id=&backwards=0|1` gives the next match (null if none; it wraps around).
 */
export interface SpanDetail extends SpanPlace {
  type: string;
  layer: string | null;
  phase: string | null;
  inferred: boolean;
  device: string;
  step: number | null;
  bytes: number | null;
  shapes: string | null;
  /** Each input by name, with the span that made it where that was traced. */
  inputs: { name: string; span: SpanPlace | null }[];
  consumers: SpanPlace[];
  /** A kernel's own name, if `name` is that of its op. */
  kernel: string | null;
  /** For a kernel: the op on the host that launched it. */
  launch: SpanPlace | null;
  /** For a span on the host: the kernels that it launched. */
  kernels: SpanPlace[];
  note: string | null;
  /** From `find`: this is match number `rank` of `matches` in its traced step. */
  rank: number | null;
  matches: number | null;
}

export interface SpanPlace {
  id: number;
  name: string;
  start: number;
  duration: number;
  depth: number;
  /** `Lane.id` when grouped by device, and by layer. */
  lane: string;
  layer_lane: string;
}

/** `compare?base=&run=` */
export interface Comparison {
  base: string;
  new: string;
  summary: string;
  /** The median, in seconds per step. */
  step: Change;
  /** Seconds of each whole run. */
  budget: {
    id: string;
    label: string;
    base_s: number;
    new_s: number;
    base_basis: Budget["parts"][number]["basis"];
    new_basis: Budget["parts"][number]["basis"];
  }[];
  /** Seconds of training for each `unit`, with stalls and saves. */
  work: Change;
  unit: string;
  /** The parts of `work`, largest difference first. */
  parts: Change[];
  lines: Change[];
  /** Like `layers`, but each includes its sublayers. */
  layer_totals: Change[];
  /** Whether `step` is timed from one step's start to the next's, not to its own end. */
  start_to_start: boolean;
  /** Why no gate may pass, such as a crash of either run. `summary` begins with them. */
  objections: string[];
}

export interface Change {
  name: string;
  base: number | null;
  new: number | null;
  /** new / base - 1, and its confidence interval; null if unknown. */
  change: number | null;
  low: number | null;
  high: number | null;
  verdict: "slower" | "faster" | "same" | "unknown" | "added" | "removed";
  /** One of the figures is an estimate. */
  approximate: boolean;
}

// `trace?from=&to=&format=json|json.gz|pftrace&align=keep|pack|overlay` downloads the merged trace.

/** What an HTML report holds, as JSON in `<script id="steptime-data" type="application/json">`. */
export interface ReportData {
  runs: {
    overview: Overview;
    steps: StepSeries;
    layer_series: Record<"op" | "wall", LayerSeries>;
    layers: Record<"layer" | "type" | "class", LayerTable>;
    /** The same for the first fits, in order, where there are several. */
    fit_layers: Record<"layer" | "type" | "class", LayerTable>[];
    saves: SaveDetail[];
    pipeline: Pipeline;
    code: CodeLines;
    patch: Patch;
    /** By device, at full resolution, for as many traced steps as fit. */
    timeline: Timeline;
    /** The traced steps whose ops are in `timeline`. */
    timeline_steps: TracedStep[];
  }[];
  rows: RunRow[];
  comparison: Comparison | null;
  /** What the report leaves out, as sentences. */
  omitted: string[];
}
