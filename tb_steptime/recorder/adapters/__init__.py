"""One folder per framework. Each is independent, and uses only the names that `kit` exports.

To add a framework, define an `Adapter` in a new folder and list it here. The adapter must not
import its framework: its hooks are installed when the script imports the framework.
"""

from . import jax, keras, tensorflow, torch

ADAPTERS = (tensorflow.ADAPTER, torch.ADAPTER, jax.ADAPTER, keras.ADAPTER)
