"""WebDataset's first epoch. Prints its seconds, with opening.

python webdataset_loader.py 'PATH_OR_S3_URL/train-{0..7}.tar' WORKERS COUNT
"""

import io
import json
import sys
import time
from typing import Any

import boto3
import torch
import webdataset
from table_work import BATCH, epoch, transform

# Made once and untimed, like an import. It has no connection yet, so the workers can inherit it.
client = boto3.client("s3") if sys.argv[1].startswith("s3://") else None


def open_object(url: str, *_: object, **__: object) -> Any:
    """Streams in the worker, where the usual "pipe:aws s3 cp" starts a process for each shard."""
    assert client
    bucket, _slash, key = url.removeprefix("s3://").partition("/")
    return io.BufferedReader(client.get_object(Bucket=bucket, Key=key)["Body"], 1 << 20)


def prepare(sample: dict[str, Any]) -> dict[str, Any]:
    return {"image": transform(sample["jpg"]), "label": int(sample["cls"]), "number": int(sample["__key__"])}


webdataset.gopen_schemes["s3"] = open_object
start = time.perf_counter()
data = webdataset.WebDataset(sys.argv[1], shardshuffle=100).shuffle(1000).map(prepare)
loader = torch.utils.data.DataLoader(data, BATCH, num_workers=int(sys.argv[2]), prefetch_factor=4)
print(json.dumps({"seconds": epoch(loader, int(sys.argv[3])) - start}))
