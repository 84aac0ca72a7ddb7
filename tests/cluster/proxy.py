"""An HTTP proxy that records a store's requests and can disturb them."""

import http.client
import json
import math
import re
import threading
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

_PIECE = 1 << 18


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    sender: str = ""

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return {name: values[0] for name, values in parse_qs(urlsplit(self.target).query).items()}

    @property
    def writes(self):
        return self.method in ("PUT", "POST")

    @property
    def key(self):
        """The path or, for an upload to GCS, the name at the top of its body."""
        if self.method == "POST" and self.path.startswith("/upload/"):
            return json.loads(re.search(rb"\{.*\}", self.body)[0])["name"]
        return self.path

    def names(self, text):
        return text in self.key


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False  # hang up halfway through the body


class Proxy:
    """`rule(request, forward)` returns the answer, or None to hang up without one."""

    def __init__(self, server, address="127.0.0.1"):
        self.server = server
        self.requests = []
        self.bytes_a_second = math.inf  # of uploads
        self.rule = lambda request, forward: forward(request)
        # The GCS emulator serves one request at a time, and drops those that queue up.
        self._turn = threading.Lock() if server.scheme == "gs" else nullcontext()
        self._http = _Listener((address, 0), _Handler)
        self._http.proxy = self
        self.port = self._http.server_port

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def forward(self, request):
        with self._turn:
            if self.server.scheme == "gs":
                return self._as_google(request)
            return self._send(request)

    def _as_google(self, request):
        """Adds what the emulator lacks: preconditions, and the generation of a download."""
        if wanted := request.query.get("ifGenerationMatch"):
            bucket = request.path.split("/")[-2]
            if self.server.generation(bucket, quote(request.key, safe="")) != wanted:
                return Answer(412)
        answer = self._send(request)
        if found := re.match(r"/download/storage/v1/b/([^/]+)/o/([^?]+)", request.target):
            answer.headers["X-Goog-Generation"] = self.server.generation(*found.groups())
        return answer

    def _send(self, request):
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port)) as connection:
            connection.request(request.method, request.target, request.body, request.headers)
            answer = connection.getresponse()
            return Answer(answer.status, answer.read(), dict(answer.getheaders()))


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients that hang up, and a server that was stopped, are what the tests are about."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _pieces(self, length):
        for start in range(0, length, _PIECE):
            yield (piece := self.rfile.read(min(_PIECE, length - start)))
            time.sleep(len(piece) / self.server.proxy.bytes_a_second)

    def relay(self):
        proxy = self.server.proxy
        body = b"".join(self._pieces(int(self.headers.get("Content-Length", 0))))
        request = Request(self.command, self.path, dict(self.headers), body, self.client_address[0])
        proxy.requests.append(request)
        answer = proxy.rule(request, proxy.forward)
        self.close_connection = answer is None or answer.cut
        if answer is None:
            return
        headers = {name.lower(): value for name, value in answer.headers.items()}
        headers.pop("transfer-encoding", None)
        if self.command != "HEAD":
            headers["content-length"] = len(answer.body)
        self.send_response_only(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with suppress(ConnectionError):
                self.wfile.write(answer.body[: len(answer.body) // 2 if answer.cut else None])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
