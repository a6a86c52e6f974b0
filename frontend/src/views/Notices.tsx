/** What the page says about the logs themselves: none found, still being read, damaged, left out. */

import type { RunList } from "../api";
import { bytes, plural } from "../lib/units";
import { Code, Prose } from "../ui/controls";
import { Icon } from "../ui/Icon";

function Sentences({ sentences }: { sentences: string[] }) {
  return (
    <ul>
      {sentences.map((sentence) => (
        <li key={sentence}>
          <Prose text={sentence} />
        </li>
      ))}
    </ul>
  );
}

const NOTICES_IN_SIGHT = 3;

export function Notices({ notices }: { notices: string[] }) {
  const distinct = [...new Set(notices)];
  const more = distinct.slice(NOTICES_IN_SIGHT);
  if (distinct.length === 0) return null;
  return (
    <section class="notices" aria-label="Notices">
      <Icon name="info" />
      <div>
        <Sentences sentences={distinct.slice(0, NOTICES_IN_SIGHT)} />
        {more.length > 0 && (
          <details>
            <summary>{plural(more.length, "more notice")}</summary>
            <Sentences sentences={more} />
          </details>
        )}
      </div>
    </section>
  );
}

export function Progress(props: { label: string; done_bytes?: number; total_bytes?: number }) {
  const { label, done_bytes: done = 0, total_bytes: total } = props;
  return (
    <div class="progress">
      <span>
        {label}
        {total ? `: ${bytes(done)} of ${bytes(total)}` : "…"}
      </span>
      {total ? (
        <progress aria-label={label} value={done} max={total} />
      ) : (
        <progress aria-label={label} />
      )}
    </div>
  );
}

export function NoRuns({ list }: { list: RunList }) {
  const logdir = list.searched.length === 1 ? list.searched[0] : "LOGDIR";
  const quoted = /^[\w@%+=:,./-]+$/.test(logdir) ? logdir : `'${logdir.replaceAll("'", `'\\''`)}'`;
  return (
    <div class="card welcome">
      <h2>No step times or traces yet</h2>
      <Notices notices={list.notices} />
      <p>Step Time looked in</p>
      <Sentences sentences={list.searched.map((directory) => `\`${directory}\``)} />
      <p>
        for event files, profiles (<code>*.xplane.pb</code>), Chrome traces and RunMetadata. This
        page opens the first run that appears there.
      </p>
      <h3>Record a run</h3>
      <p>Put this before your usual command. Your code needs no change.</p>
      <Code text={`tb-steptime record --logdir ${quoted} -- python train.py`} />
      <h3>Or use what TensorFlow writes</h3>
      <p>With Keras, have the TensorBoard callback profile a few batches:</p>
      <Code
        text={`keras.callbacks.TensorBoard(${JSON.stringify(logdir)}, profile_batch=(10, 15))`}
      />
      <p>With a TensorFlow 1 session or Estimator, add a hook:</p>
      <Code text={`tf.train.ProfilerHook(save_steps=100, output_dir=${JSON.stringify(logdir)})`} />
    </div>
  );
}

export function Omissions({ sentences }: { sentences: string[] }) {
  return (
    <section class="omissions" aria-label="What this report leaves out">
      <h2>What this report leaves out</h2>
      <Sentences
        sentences={[
          ...sentences,
          "The Step Time tab in TensorBoard has all of it: run `tensorboard --logdir` on the same logs.",
        ]}
      />
    </section>
  );
}
