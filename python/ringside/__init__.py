"""Ringside from Python. docs/reference/python.md is the manual.

python -m ringside train.py   watches an unchanged script, and says where its time went or where it hangs.
Loader                        feeds a script.
Trainer                       trains any torch.nn.Module on the runtime.

Importing this package imports neither PyTorch nor NumPy.
"""

from ringside._batches import Batch
from ringside._loader import Loader
from ringside._process import device, init, rank, world_size
from ringside._results import Report, Scores
from ringside._trainer import Trainer
from ringside.lib.native import AdamW, Error, Evaluation, InputError, ParameterGroup, Progress, Schedule, Sgd
from ringside.lib.native import version as __version__

__all__ = [
    "AdamW",
    "Batch",
    "Error",
    "Evaluation",
    "InputError",
    "Loader",
    "ParameterGroup",
    "Progress",
    "Report",
    "Schedule",
    "Scores",
    "Sgd",
    "Trainer",
    "__version__",
    "device",
    "init",
    "rank",
    "world_size",
]
