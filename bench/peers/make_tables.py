"""An image folder as Hugging Face's datasets writes it, with shuffled rows and the images' bytes embedded.

python make_tables.py PHOTOS OUT_DIR arrow
python make_tables.py PHOTOS OUT_DIR parquet [ROWS_IN_A_GROUP]
"""

import sys
from pathlib import Path

from datasets import ClassLabel, Dataset, Features, Image
from table_work import shuffled

FILES = 4

photos, out = Path(sys.argv[1]), Path(sys.argv[2])
samples = shuffled(photos)
data = Dataset.from_dict(
    {
        "image": [{"bytes": path.read_bytes(), "path": path.name} for path, _ in samples],
        "label": [label for _, label in samples],
    },
    Features({"image": Image(), "label": ClassLabel(names=sorted(path.name for path in photos.iterdir()))}),
)
if sys.argv[3] == "arrow":
    data.save_to_disk(out)
else:
    (out / "data").mkdir()
    rows = int(sys.argv[4]) if len(sys.argv) > 4 else None
    for number in range(FILES):
        part = data.shard(FILES, number, contiguous=True)
        part.to_parquet(out / f"data/train-{number:05}-of-{FILES:05}.parquet", rows)
