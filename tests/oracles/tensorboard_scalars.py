"""Prints the scalars that TensorBoard's own reader finds in a folder, as JSON: {tag: [[step, value], ...]}.

build/tensorboard/bin/python tests/oracles/tensorboard_scalars.py FOLDER
"""

import json
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

events = EventAccumulator(sys.argv[1], tensor_size_guidance={"scalars": 0})  # 0 keeps every point.
events.Reload()
scalars = {
    tag: [[event.step, make_ndarray(event.tensor_proto).item()] for event in events.Tensors(tag)]
    for tag in events.PluginTagToContent("scalars")
}
print(json.dumps(scalars))
