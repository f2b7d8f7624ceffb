"""ringside.Loader on the work of torch_loader.py. Prints images per second, the best of three epochs.

python python_loader.py FOLDER WORKERS
"""

import json
import sys
import time

import ringside

loader = ringside.Loader(sys.argv[1], 64, transform="imagenet-train", workers=int(sys.argv[2]), framework="torch")
seconds = []
for _ in range(3):
    start, samples = time.perf_counter(), 0
    for inputs, _ in loader:
        assert inputs.shape[1:] == (3, 224, 224)
        samples += len(inputs)
    seconds.append(time.perf_counter() - start)
    assert samples == loader.samples and inputs.isfinite().all() and inputs.std() > 0.1
print(json.dumps({"samples_per_second": loader.samples / min(seconds)}))
