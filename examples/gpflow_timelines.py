"""Maps rainfall with a Gaussian process (GPflow 1.5), without the recorder.

GPflow writes a Chrome trace for each `session.run`, which `tb-steptime merge` joins.
"""

import sys

import gpflow
import numpy as np

np.random.seed(0)
places = np.random.randn(600, 2)
rainfall = np.exp(-np.linalg.norm(places, axis=1, keepdims=True)) + np.random.randn(600, 1) / 20

settings = gpflow.settings.get_settings()
settings.profiling.dump_timeline = True
settings.profiling.each_time = True
settings.profiling.output_directory = sys.argv[1]
settings.profiling.output_file_name = "timeline"

with gpflow.settings.temp_settings(settings), gpflow.session_manager.get_session().as_default():
    with gpflow.defer_build():
        model = gpflow.models.GPR(places, rainfall, gpflow.kernels.Matern32(2), name="rainfall")
    model.compile()
    gpflow.train.AdamOptimizer(0.05).minimize(model, maxiter=4, anchor=False)
    print(model.predict_y(np.zeros((1, 2))))
