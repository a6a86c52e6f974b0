"""Starts the recorder in any Python that has this folder on its PYTHONPATH.

The package is loaded by its path, so that nothing installed beside it becomes importable. Any
Python version may run this file, so its syntax is also valid Python 2.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_recorder():
    # type: () -> None
    if sys.version_info[:2] < (3, 7):  # noqa: UP036
        raise RuntimeError("it needs Python 3.7 or later")
    from importlib import import_module, util

    if "tb_steptime" not in sys.modules:
        package = os.path.dirname(os.path.dirname(_HERE))
        spec = util.spec_from_file_location("tb_steptime", os.path.join(package, "__init__.py"))
        assert spec and spec.loader
        sys.modules["tb_steptime"] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
    adapters = import_module("tb_steptime.recorder.adapters").ADAPTERS
    import_module("tb_steptime.recorder.lifecycle.recordings").start_from_environment(adapters)


def _import_the_hidden_sitecustomize():
    # type: () -> None
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)  # the import in progress looks for it


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
try:
    _import_the_hidden_sitecustomize()
finally:
    try:
        _start_recorder()
    except Exception as _error:
        sys.stderr.write("tb-steptime: not recording this process: " + str(_error) + "\n")
