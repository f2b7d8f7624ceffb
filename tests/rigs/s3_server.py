"""An S3 server on 127.0.0.1.

It is SeaweedFS. RINGSIDE_WEED names its program, which scripts/seaweedfs installs.
"""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

HOST = "127.0.0.1"
REGION = "us-east-1"


def s3_client(port: int, key: str, secret: str, attempts: int = 1) -> Any:
    """Given keys and a fixed mode, boto3 has no cause to ask for instance metadata."""
    config = Config(
        defaults_mode="legacy",
        proxies={},
        retries={"total_max_attempts": attempts},
        s3={"addressing_style": "path"},
        max_pool_connections=16,
    )
    return boto3.Session(key, secret, region_name=REGION).client(
        "s3", endpoint_url=f"http://{HOST}:{port}", config=config
    )


class Server:
    """Has the buckets `data` and `public`. Both pairs of keys may do anything, and anyone may read and list `public`.

    It is killed when the thread that entered it ends.
    """

    key, secret = "RINGSIDEFIRSTKEY", "the-first-secret"
    other_key, other_secret = "RINGSIDEOTHERKEY", "the-other-secret"

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()

    def __enter__(self) -> "Server":
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._stack = stack
            self._start()
            self._wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _reserve_port(self) -> int:
        """The port stays bound, so the kernel gives it to nobody else, yet the server can listen on it."""
        holder = self._stack.enter_context(socket.socket())
        holder.bind((HOST, 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return int(holder.getsockname()[1])

    def _start(self) -> None:
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
            for key, secret in [(self.key, self.secret), (self.other_key, self.other_secret)]
        ]
        identities.append({"name": "anonymous", "actions": ["Read:public", "List:public"]})
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = {}
        for part in ("master", "volume", "filer", "s3"):
            ports[f"{part}.port"] = self._reserve_port()
            ports[f"{part}.port.grpc"] = grpc = self._reserve_port()
            # No option moves these.
            self._stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{grpc}.sock").unlink, missing_ok=True)
        options = {
            **ports,
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumePreallocate": "false",
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.iam": "false",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = ["setpriv", "--pdeathsig=KILL", os.environ["RINGSIDE_WEED"], "-logtostderr", "server"]
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command + [f"-{name}={value}" for name, value in options.items()],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(self._process.wait)
        self._stack.callback(self._process.kill)
        self.pid = self._process.pid
        self.port = ports["s3.port"]
        # SeaweedFS answers one of its first parallel writes with InternalError.
        self.client = s3_client(self.port, self.key, self.secret, attempts=5)
        self._stack.callback(self.client.close)

    def _wait(self) -> None:
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError, BotoCoreError, ClientError):
                socket.create_connection((HOST, self.port)).close()
                there = {bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]}
                for bucket in {"data", "public"} - there:
                    self.client.create_bucket(Bucket=bucket)
                self.put("data/ready", bytes(4096))
                self.client.delete_object(Bucket="data", Key="ready")
                return
            time.sleep(0.1)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'log').read_text()[-4000:]}")

    def put(self, name: str, content: bytes) -> str:
        bucket, _, key = name.partition("/")
        self.client.put_object(Bucket=bucket, Key=key, Body=content)
        return f"s3://{name}"

    def upload(self, source: str | Path, name: str) -> str:
        """A file becomes the object `name`, and a folder's files go under it."""
        root = Path(source)

        def one(path: Path) -> None:
            self.put(name if path == root else f"{name.rstrip('/')}/{path.relative_to(root)}", path.read_bytes())

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(one, filter(Path.is_file, root.rglob("*")) if root.is_dir() else [root]))
        return f"s3://{name}"

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
