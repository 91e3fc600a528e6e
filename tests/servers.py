"""Small servers on the loopback: a SPARQL endpoint, and a model whose answers can be swapped."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pyoxigraph as ox
import pytest


@contextmanager
def serving(answer):
    """`answer(server, request, body)` gives the status and the bytes of the reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            code, data = answer(server, self, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(code)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sparql_server():
    def answer(server, request, body):
        server.seen.add((request.path, request.headers["Authorization"]))
        if server.refuses:
            return 400, f"No: {request.path} {request.headers['Authorization']}".encode()
        found = server.store.query(parse_qs(body.decode())["query"][0])
        return 200, found.serialize(format=ox.QueryResultsFormat.JSON)

    with serving(answer) as server:
        server.store, server.seen, server.refuses = ox.Store(), set(), False
        server.url = f"http://{server.host}/sparql"
        yield server


@pytest.fixture
def text_server():
    """Completions that say `server.write(prompt)`, as the model `server.name`."""

    def answer(server, request, body):
        if (asked := json.loads(body)).get("echo"):
            return 400, b'{"error": {"message": "echo is not supported"}}'
        choice = {"index": 0, "finish_reason": "stop", "text": server.write(asked["prompt"])}
        return 200, json.dumps({"model": server.name, "choices": [choice]}).encode()

    with serving(answer) as server:
        server.name, server.url = "first", f"http://{server.host}/v1"
        yield server
