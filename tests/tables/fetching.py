"""What the tests of buckets share."""

from running import ringside

SMALL = "--transform=resize:16x16,normalize"


def options_for(name):
    return (
        {"transform": "random-resized-crop:16,flip"} if name in ("hub", "photos", "shards", "packed", "arrow") else {}
    )


def size_of(folder, pattern="**/*"):
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def gets(proxy):
    return [request for request in proxy.requests if request.method == "GET" and not request.listing]


def load(path, *options, ranks=1):
    return ringside("bench", "loader", "--data", path, *options, ranks=ranks)
