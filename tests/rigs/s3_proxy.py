"""A proxy in front of the S3 server, which records, delays and spoils requests."""

import fcntl
import io
import os
import re
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, unquote

from .s3_server import HOST, REGION, Server

MEGABYTE = 1 << 20


@dataclass
class Request:
    method: str
    key: str  # With its bucket. A listing's is the bucket and the prefix.
    listing: bool
    start: int | None  # As asked for: negative for a suffix, and None with no range.
    length: int | None  # None also for a range with an open end.
    access_key: str | None
    role: str | None  # An AssumeRole's RoleArn.
    sent: int = 0  # Bytes of the reply's body.
    status: int | None = None  # None while there is no reply.


class _Head:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        first, *lines = raw.decode("latin-1").strip().split("\r\n")
        self.words = first.split()
        self.fields = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        self.chunked = "chunked" in self.fields.get("transfer-encoding", "")
        self.length = int(self.fields.get("content-length", 0))
        self.last = self.fields.get("connection", "").lower() == "close"


class _Connection:
    def __init__(self, end: socket.socket) -> None:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = end
        self.reader = io.BufferedReader(end.makefile("rb", 0), 8192)

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def line(self) -> bytes:
        if not (line := self.reader.readline()):
            raise ConnectionError
        return line

    def lines(self) -> bytes:
        """Up to an empty one, which is included."""
        lines = [self.line()]
        while lines[-1] != b"\r\n":
            lines.append(self.line())
        return b"".join(lines)

    def chunks(self) -> bytes:
        """A chunked body, with its framing."""
        parts = [self.line()]
        while size := int(parts[-1].partition(b";")[0], 16):
            parts += [self.reader.read(size + 2), self.line()]
        return b"".join(parts) + self.lines()

    def relay(self, client: socket.socket, size: int, request: Request) -> None:
        """Bytes are counted before they go, so that the count is whole when the client has them."""
        first = self.reader.read1(min(size, 65536))  # Leaves nothing in the reader's buffer.
        request.sent = len(first)
        client.sendall(first)
        if request.sent == size:
            return
        out, into = os.pipe()
        try:
            with suppress(PermissionError):
                fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, MEGABYTE)
            while request.sent < size:
                if not (held := os.splice(self.socket.fileno(), into, min(size - request.sent, MEGABYTE))):
                    raise ConnectionError
                request.sent += held
                while held:
                    held -= os.splice(out, client.fileno(), held)
        finally:
            os.close(out)
            os.close(into)


def _describe(head: _Head, body: bytes) -> Request:
    method = head.words[0]
    path, _, query = head.words[1].partition("?")
    if method == "POST" and path == "/":
        query += "&" + body.decode("latin-1")
    values = {name: value[0] for name, value in parse_qs(query).items()}
    key = unquote(path[1:])
    bucket, _, rest = key.partition("/")
    listing = method == "GET" and not rest
    if listing:
        key = f"{bucket}/{values.get('prefix', '')}"
    start = length = None
    if span := re.fullmatch(r"bytes=(\d+)-(\d*)", head.fields.get("range", "")):
        start = int(span[1])
        length = int(span[2]) + 1 - start if span[2] else None
    elif span := re.fullmatch(r"bytes=-(\d+)", head.fields.get("range", "")):
        start, length = -int(span[1]), int(span[1])
    signer = re.search(r"Credential=([^/]*)/", head.fields.get("authorization", ""))
    role = values.get("RoleArn", "") if method == "POST" and values.get("Action") == "AssumeRole" else None
    return Request(method, key, listing, start, length, signer[1] if signer else None, role)


def _answer(client: _Connection, request: Request, status: int, xml: str) -> None:
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}'.encode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/xml\r\nContent-Length: {len(body)}\r\n"
    if request.method == "HEAD":
        body = b""
    request.status, request.sent = status, len(body)
    client.socket.sendall(head.encode() + b"\r\n" + body)


class Proxy:
    """Passes requests on unchanged, each after `delay` seconds, and answers AssumeRole itself.

    `fault` is called with each request, on its connection's thread. It returns None or one of:
      "throttle"  503 SlowDown
      "error"     500 InternalError
      "reset"     a TCP reset, and no reply
      "short"     the server's headers and half of its body, and then the connection is closed
      "hang"      no reply until the client leaves or the proxy closes
    What it raises is raised again when the proxy closes.
    """

    def __init__(self, server: Server, delay: float = 0.0) -> None:
        self.server = server
        self.delay = delay
        self.requests: list[Request] = []
        self.fault: Callable[[Request], str | None] | None = None
        self._sockets: set[socket.socket] = set()
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []
        self._closing = threading.Event()

    def __enter__(self) -> "Proxy":
        self._listener = socket.create_server((HOST, 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for end in self._sockets.copy():
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def fetched(self) -> int:
        """Bytes of objects that were sent, without listings and error messages."""
        gets = [one for one in self.requests if one.method == "GET" and not one.listing]
        return sum(one.sent for one in gets if one.status in (200, 206))

    def environment(self, cache_folder: str | Path) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": self.server.key,
            "AWS_SECRET_ACCESS_KEY": self.server.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(self.server.folder / "absent/config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(self.server.folder / "absent/credentials"),
            "RINGSIDE_CACHE": str(cache_folder),
        }

    def _accept(self) -> None:
        while not self._closing.is_set():
            with suppress(OSError):
                end = self._listener.accept()[0]
                self._sockets.add(end)
                self._threads.append(threading.Thread(target=self._serve, args=[end], daemon=True))
                self._threads[-1].start()

    def _serve(self, end: socket.socket) -> None:
        server: _Connection | None = None
        with ExitStack() as stack:

            def opened(end: socket.socket) -> _Connection:
                self._sockets.add(end)
                stack.callback(self._sockets.discard, end)
                connection = _Connection(end)
                stack.callback(connection.close)
                return connection

            def upstream() -> _Connection:
                nonlocal server
                # Between requests there is something to read only if the server has closed the connection.
                waiting = select.poll()
                if server:
                    waiting.register(server.socket, select.POLLIN)
                if not server or waiting.poll(0):
                    server = opened(socket.create_connection((HOST, self.server.port)))
                return server

            try:
                client = opened(end)
                while self._exchange(client, upstream):
                    pass
            except ConnectionError:
                pass
            except BaseException as error:
                self._errors.append(error)

    def _exchange(self, client: _Connection, upstream: Callable[[], _Connection]) -> bool:
        """Whether the connection stays open."""
        head = _Head(client.lines())
        if head.fields.get("expect", "").lower() == "100-continue":
            client.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = client.chunks() if head.chunked else client.reader.read(head.length)
        if len(body) < head.length:
            return False
        request = _describe(head, body)
        self.requests.append(request)
        if self._closing.wait(self.delay):
            return False
        choose = self.fault
        match fault := choose(request) if choose else None:
            case "throttle":
                message = "<Message>Please reduce your request rate.</Message>"
                _answer(client, request, 503, f"<Error><Code>SlowDown</Code>{message}</Error>")
            case "error":
                message = "<Message>We encountered an internal error. Please try again.</Message>"
                _answer(client, request, 500, f"<Error><Code>InternalError</Code>{message}</Error>")
            case "reset":
                client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                return False
            case "hang":
                while client.reader.read1():
                    pass
                return False
            case None if request.role is not None:
                _answer(client, request, 200, self._assumed_role())
            case None | "short":
                server = upstream()
                server.socket.sendall(head.raw + body)
                return self._pass_reply(server, client, request, fault == "short") and not head.last
            case _:
                raise ValueError(f"{fault!r} is not a fault")
        return not head.last

    def _pass_reply(self, server: _Connection, client: _Connection, request: Request, short: bool) -> bool:
        head = _Head(server.lines())
        while head.words[1] == "100":
            head = _Head(server.lines())
        request.status = int(head.words[1])
        client.socket.sendall(head.raw)
        if request.method == "HEAD" or request.status in (204, 304):
            pass
        elif head.chunked:
            body = server.chunks()
            request.sent = len(body) // 2 if short else len(body)
            client.socket.sendall(body[: request.sent])
        else:
            server.relay(client.socket, head.length // 2 if short else head.length, request)
        return not short and not head.last

    def _assumed_role(self) -> str:
        """With no session token, since SeaweedFS refuses one that it did not issue."""
        expiry = datetime.now(timezone.utc) + timedelta(hours=1)
        return (
            '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>'
            f"<AccessKeyId>{self.server.key}</AccessKeyId><SecretAccessKey>{self.server.secret}</SecretAccessKey>"
            f"<SessionToken></SessionToken><Expiration>{expiry:%Y-%m-%dT%H:%M:%SZ}</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )
