"""Trains with a different private word in every place where a script may have one."""

import os
import sys
import time

stack, folder = sys.argv[1:3]
# A file whose name is a URL, as it is to a library that can write to one.
URL = os.path.join(folder, "s3://zqUser:zqPassword@bucket/model?token=zqQuery")
os.makedirs(os.path.dirname(URL))


class Login:
    def __repr__(self):
        return "Login(password=zqRepr)"


def connect(*words):
    time.sleep(0.25)


def torch():
    import jax
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scale = torch.compile(lambda x, word: x * 2 if word == "a" else x * 3, backend="eager")
    keyed = torch.compile(lambda batch: sum(batch.values()), backend="eager")
    for number in range(8):
        keyed({f"zqKey{number % 3}": torch.ones(1)})
        model(scale(torch.ones(2, 4), f"zqCompiled: zqColon {number % 3}")).sum().backward()
        optimizer.step()
    torch.save(model.state_dict(), URL)
    try:
        torch.load(os.path.join(folder, "https://zqLoader@host/absent?zqAbsent"))
    except OSError:
        os.remove(URL)
    double = jax.jit(lambda x, words: x["zqLeaf"] * 2, static_argnums=1)
    for number in range(4):
        leaves = {"zqLeaf": jax.numpy.ones(number + 1)}
        double(leaves, (f"zqStatic{number}", Login()) if number % 2 else f"zqAlone{number}")


def tf2():
    import tensorflow as tf

    weights = tf.Variable(tf.ones((4, 4)))
    path = os.path.join(folder, "zqDataFile.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        writer.write(b"zqRecord")
    batches = iter(tf.data.TFRecordDataset(path).repeat().map(lambda row: row + "zqMapped"))

    @tf.function
    def update(row, word, keyed):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weights) * tf.cast(tf.strings.length(row + word), tf.float32)
        weights.assign_sub(tape.gradient(loss, weights))

    for number in range(12):
        update(next(batches), f"zqArgument{number // 3}", {f"zqKey{number // 3}": b"zqBytes"})
    tf.train.Checkpoint(weights=weights).write(os.path.join(folder, "weights"))


def tf1():
    import tensorflow as tf

    weights, fed = tf.Variable(tf.ones((4, 4))), tf.placeholder(tf.string)
    text = tf.strings.regex_replace(fed + tf.constant("zqConstant"), "zqPattern", "zqRewrite")
    numbers = tf.constant(list(b"zqNumbers"), tf.uint8)
    length = tf.strings.length(tf.strings.format("zqTemplate {} {}", (text, numbers)))
    loss = tf.reduce_sum(weights) * tf.cast(length, tf.float32)
    update = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    options = tf.RunOptions(trace_level=3, output_partition_graphs=True)
    with tf.Session() as session:
        session.run(weights.initializer)
        for number in range(12):
            theirs = {"options": options, "run_metadata": tf.RunMetadata()} if number > 5 else {}
            session.run(update, {fed: "zqFed"}, **theirs)


globals()[stack]()
connect("db", "root", "zqLiteral", b"zqRaw", f"zqFormatted{stack}")  # zqComment
connect("""zqFirstLine
zqSecondLine""")
raise ValueError("zqMessage " + sys.argv[-1])
