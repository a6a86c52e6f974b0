"""A tour of graph mode, on either TensorFlow. Each part is a span."""

import json
import os
import sys
import threading

import numpy as np
import tensorflow
import tensorflow.compat.v1 as tf

from tb_steptime import span, step

tf.disable_eager_execution()
folder = sys.argv[1]
facts = {}


def double(row):
    return tf.sqrt(row) * 2


rows = tf.data.Dataset.from_tensor_slices(np.ones((8, 4), "float32")).map(double).repeat().batch(4)
x = tf.data.make_one_shot_iterator(rows).get_next()
weights = tf.get_variable("weights", (4, 2))
outputs = tf.nn.relu(tf.matmul(x, weights))
loss = tf.reduce_mean(outputs)
global_step = tf.train.get_or_create_global_step()
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, global_step)
summary = tf.summary.scalar("loss", loss)
jump = global_step.assign(500)
saver = tf.train.Saver()
initializer = tf.global_variables_initializer()
session = tf.Session()

with span("kinds"):
    for fetches in (initializer, {"a": [train, loss]}, loss, outputs, summary, x, weights):
        session.run(fetches)

with span("resume"):
    session.run(jump)
    prefix = saver.save(session, os.path.join(folder, "model"), global_step=500)
    saver.restore(session, prefix)
    for _ in range(9):
        session.run(train)
    facts["global_step"] = int(session.run(global_step))

with span("callable"):
    run_train = session.make_callable(train)
    for _ in range(4):
        run_train()

with span("plain options"):
    facts["leaked"] = False
    for _ in range(4):
        metadata = tf.RunMetadata()
        options = tf.RunOptions(output_partition_graphs=True)
        session.run(train, None, options, metadata)
        assert metadata.partition_graphs and not options.trace_level
        facts["leaked"] |= metadata.HasField("step_stats")

with span("own trace"):
    for _ in range(4):
        metadata = tf.RunMetadata()
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(train, options=options, run_metadata=metadata)
        assert metadata.step_stats.dev_stats

with span("own profiler"):
    if tensorflow.__version__.startswith("1."):
        from tensorflow.python.eager import profiler

        profiler.start()
    else:
        profiler = tensorflow.profiler.experimental
        profiler.start(os.path.join(folder, "theirs"))
    for _ in range(4):
        session.run(train)
    profiler.stop()

with span("block"):
    for _ in range(4):
        with step():
            session.run(x)
            session.run(train)

with span("loader thread"):
    loader = threading.Thread(target=lambda: [session.run(x) for _ in range(5)])
    loader.start()
    loader.join()

with span("failure"):
    try:
        saver.restore(session, os.path.join(folder, "absent"))
    except ValueError:
        facts["raised"] = True

for _ in range(10):
    session.run(train)
    session.run(tf.reduce_max(weights))

facts["graph_ops"] = session.graph.version
print(json.dumps(facts))
