"""What to change: from a cause and the recorded facts to advice, and code where there is some.

A rule finds the cause and asks here. Each framework's fixes have a folder; all are TensorFlow's.
"""

from .tensorflow.device import for_copies, for_launches
from .tensorflow.graphs import for_changing_argument, for_growth, for_new_functions
from .tensorflow.pipeline import for_slow_input
from .tensorflow.saves import for_frequent_saves, for_many_calls

__all__ = [
    "for_changing_argument",
    "for_copies",
    "for_frequent_saves",
    "for_growth",
    "for_launches",
    "for_many_calls",
    "for_new_functions",
    "for_slow_input",
]
