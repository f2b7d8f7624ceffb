"""An image folder as MosaicML Streaming's shards, shuffled.

python make_mds.py PHOTOS OUT_DIR
"""

import sys
from pathlib import Path

from streaming import MDSWriter
from table_work import shuffled

# A quarter of the default size, so that the first batch waits for less.
with MDSWriter(out=sys.argv[2], columns={"image": "bytes", "label": "int", "number": "int"}, size_limit="16mb") as out:
    for path, label in shuffled(Path(sys.argv[1])):
        out.write({"image": path.read_bytes(), "label": label, "number": int(path.stem)})
