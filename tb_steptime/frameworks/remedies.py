"""What to change: from a cause and the recorded facts to advice, and an edit where one is safe.

For a cause that any framework can have, the diagnosis calls `of(run)`, so that users never get
another framework's code. For a cause that is specific to one framework, it calls that framework's
module. An edit checks the conditions that only the source can show, and refuses if they fail.
"""

from __future__ import annotations

from ..model import records
from ..remedies.general import Fixes
from ..store.run import Run
from .jax import remedies as jax
from .keras import remedies as keras
from .tensorflow import remedies as tensorflow
from .torch import remedies as torch

_BY_FRAMEWORK = {"tensorflow": tensorflow.FIXES, "torch": torch.FIXES, "jax": jax.FIXES}


def of(run: Run) -> Fixes:
    own = _BY_FRAMEWORK.get(run.framework or "", Fixes())
    uses_keras = any(fit.trainer == "keras" for fit in run.records(records.FitBegin))
    return keras.on_top_of(own) if uses_keras and run.framework != "tensorflow" else own
