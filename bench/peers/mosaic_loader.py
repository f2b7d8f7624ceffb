"""MosaicML Streaming's first epoch. Prints its seconds, with opening.

python mosaic_loader.py PATH_OR_S3_URL WORKERS COUNT CACHE_FOLDER
"""

import json
import sys
import time
from typing import Any

import boto3.s3.transfer  # noqa: F401  Streaming would import it during the epoch.
import torch
from streaming import StreamingDataset
from table_work import BATCH, epoch, transform


def collate(samples: list[dict[str, Any]]) -> Any:
    return torch.utils.data.default_collate([{**sample, "image": transform(sample["image"])} for sample in samples])


source = sys.argv[1]
place = {"remote": source, "local": sys.argv[4]} if source.startswith("s3://") else {"local": source}
start = time.perf_counter()
# The default block is larger than the data, so the first batch would wait for every shard.
data = StreamingDataset(**place, batch_size=BATCH, shuffle=True, shuffle_block_size=2048, predownload=16 * BATCH)
loader = torch.utils.data.DataLoader(data, BATCH, num_workers=int(sys.argv[2]), collate_fn=collate, prefetch_factor=4)
print(json.dumps({"seconds": epoch(loader, int(sys.argv[3])) - start}))
