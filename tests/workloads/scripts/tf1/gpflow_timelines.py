"""GP regression trained with Adam, one Chrome trace per session.run (GPflow 1.5.1, TF 1.15).

With --single-file (each_time off) every run overwrites gpflow_timeline.json,
so only the last one, the prediction, is left.
"""

import argparse
import json
import os
import time

import gpflow
import numpy as np
import tensorflow as tf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--single-file", action="store_true")
    args = parser.parse_args()

    os.makedirs(args.logdir, exist_ok=True)
    np.random.seed(0)
    tf.set_random_seed(0)
    x = np.random.rand(300, 2)
    y = np.sin(6 * x[:, :1]) + 0.1 * np.random.randn(len(x), 1)

    config = gpflow.settings.get_settings()
    config.profiling.dump_timeline = True
    config.profiling.each_time = not args.single_file
    config.profiling.output_directory = args.logdir
    config.profiling.output_file_name = "gpflow_timeline"

    step_s, step_files, likelihood_files = [], [], []
    with gpflow.settings.temp_settings(config):
        session = gpflow.session_manager.get_session()
        with session.as_default():
            model = gpflow.models.GPR(x, y, kern=gpflow.kernels.RBF(2), name="GPR")
            train_op = gpflow.train.AdamOptimizer(0.1).make_optimize_tensor(model)
            for step in range(args.steps):
                step_files.append(session.counter)
                started = time.perf_counter()
                session.run(train_op)
                step_s.append(round(time.perf_counter() - started, 6))
                if step % 4 == 3:
                    likelihood_files.append(session.counter)
                    print("step", step, "likelihood", session.run(model.likelihood_tensor))
            model.anchor(session)
            model.predict_y(np.random.rand(50, 2))

    print(
        json.dumps(
            {
                "files_written": session.counter or 1,
                "step_files": step_files,
                "likelihood_files": likelihood_files,
                "step_s": step_s,  # includes writing the trace file
            }
        )
    )


if __name__ == "__main__":
    main()
