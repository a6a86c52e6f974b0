"""Prints the seconds that `timeline.Timeline` alone takes on an event file, and its spans."""

import sys
import time

import tensorflow as tf
from tensorflow.python.client import timeline

seconds = spans = 0
for event in tf.train.summary_iterator(sys.argv[1]):
    if event.HasField("tagged_run_metadata"):
        stats = tf.RunMetadata.FromString(event.tagged_run_metadata.run_metadata).step_stats
        began = time.perf_counter()
        text = timeline.Timeline(stats).generate_chrome_trace_format()
        seconds += time.perf_counter() - began
        spans += text.count('"ph": "X"')
print(seconds, spans)
