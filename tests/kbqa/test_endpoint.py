"""A reply that is cut, late or missing is reported as such."""

import base64
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pyoxigraph as ox
import pytest

from icl_utils.errors import UserError
from icl_utils.kbqa import Limits, QueryFailed, open_kb
from icl_utils.kbqa.forms.conventions import RDFS
from icl_utils.kbqa.graph.stores import EndpointDown, QueryTimedOut, ReplyCut
from icl_utils.kbqa.method.answering import answer

EMPTY = b'{"head": {"vars": ["x"]}, "results": {"bindings": []}}'
JSON = {"Content-Type": "application/sparql-results+json"}


def test_virtuoso_cuts_a_long_reply(virtuoso):
    kb = open_kb(virtuoso["many"])
    with pytest.raises(ReplyCut, match="60 rows"):
        kb.execute("(JOIN in [node 0])")
    assert answer(kb, "", ["(JOIN in [node 0])"], Limits()).vote().status == "reply cut"


def test_names_are_paged_past_the_row_cap(virtuoso):
    index = open_kb(virtuoso["many"]).name_index
    assert all(len(index.exact(f"node {i}")) == 1 for i in range(180))


def test_a_dead_endpoint(free_port):
    with pytest.raises(EndpointDown, match="Is it running"):
        open_kb(f"http://127.0.0.1:{free_port()}/sparql")


@pytest.mark.parametrize(
    ("code", "headers", "body", "error"),
    [
        (200, JSON | {"X-SQL-State": "S1TAT"}, EMPTY, QueryTimedOut),
        (206, JSON | {"X-SQL-State": "S1TAT"}, EMPTY, QueryTimedOut),
        (500, {}, b"Virtuoso S1T00 Error SR171: Transaction timed out", QueryTimedOut),
        (None, {}, b"", QueryTimedOut),
        (200, JSON, EMPTY[:30], ReplyCut),
        (200, JSON | {"Content-Length": "999"}, EMPTY, ReplyCut),
        (200, {"Content-Type": "text/html"}, b"<html>Welcome</html>", QueryFailed),
        (400, {}, b"Syntax error", QueryFailed),
    ],
)
def test_faulty_replies(code, headers, body, error):
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if code is None:
                over.wait()
                return
            self.send_response(code)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        try:
            with pytest.raises(QueryFailed) as caught:
                open_kb(f"http://127.0.0.1:{server.server_port}/", timeout=30 if code else 0.2)
        finally:
            over.set()
    assert type(caught.value) is error


ENDLESS = "SELECT (COUNT(*) AS ?n) {" + "".join(f"?s{n} ?r{n} ?o{n} ." for n in range(12)) + "}"


def test_the_embedded_store_is_stopped_in_mid_query(films, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(QueryTimedOut):
        patch.setattr(films.backend, "timeout", 0.1)
        films.backend.select(ENDLESS)
    assert films.backend.select("SELECT (1 AS ?n) {}")[0][0].value == "1"
    worker, here = films.backend._worker.process, threading.get_ident()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.pthread_kill, (here, signal.SIGINT)).start()
        films.backend.select(ENDLESS)
    assert worker.poll() is not None
    assert films.backend.select("SELECT (2 AS ?n) {}")[0][0].value == "2"


@pytest.fixture
def serve():
    """A server that gives these replies and then empty results, with the requests that it got."""
    servers = []

    def start(*replies):
        waiting, requests = list(replies), []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                requests.append((self.path, self.headers, parse_qs(body)["query"][0]))
                code, headers = waiting.pop(0) if waiting else (200, JSON)
                self.send_response(code)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(EMPTY)

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return f"127.0.0.1:{server.server_port}", requests

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


STATED = {"namespace": "urn:x:"}


def test_a_busy_endpoint_is_asked_again_when_it_says(serve, monkeypatch):
    monkeypatch.setattr("icl_utils.kbqa.graph.endpoint.time.sleep", (waits := []).append)
    host, requests = serve((429, {"Retry-After": "7"}), (503, {}))
    open_kb(f"http://{host}/", conventions=STATED)
    assert waits == [7, 2] and requests[0][1]["User-Agent"].startswith("icl-book/")
    for replies in ([(429, {"Retry-After": "86400"})], [(503, {})] * 9):
        with pytest.raises(EndpointDown, match="is busy"):
            open_kb(f"http://{serve(*replies)[0]}/")


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
def test_a_redirect_keeps_the_query_and_the_login_stays_with_its_server(serve, code):
    other, moved = serve()
    host, requests = serve((code, {"Location": "/b"}), (code, {"Location": f"http://{other}/c"}))
    open_kb(f"http://ann:p%40ss@{host}/a?graph=g&key=k", conventions=STATED)
    login = "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert [(path, headers["Authorization"]) for path, headers, _ in requests + moved] == [
        ("/a?graph=g&key=k", login),
        ("/b?graph=g&key=k", login),
        ("/c?graph=g", None),
    ]
    assert moved[0][2] == requests[0][2]


def test_a_key_that_a_redirect_repeats_goes_to_no_other_server(serve):
    other, moved = serve()
    host, _ = serve((307, {"Location": f"http://{other}/b?graph=g&key=k&page=2"}))
    open_kb(f"http://{host}/a?graph=g&key=k", conventions=STATED)
    assert moved[0][0] == "/b?graph=g&page=2"


def test_endless_redirects_are_reported(serve):
    host, _ = serve(*[(302, {"Location": "/again"})] * 20)
    with pytest.raises(EndpointDown, match="redirects without end"):
        open_kb(f"http://{host}/")


def test_an_address_may_have_any_letters_and_a_token_for_its_login(serve):
    host, requests = serve()
    open_kb(f"http://token@{host}/a b?graph=é", conventions=STATED)
    ((path, headers, _),) = requests
    assert (path, headers["Authorization"]) == ("/a%20b?graph=%C3%A9", "Basic dG9rZW46")


def test_no_message_shows_the_password(serve):
    host, _ = serve((401, {}))
    with pytest.raises(EndpointDown, match="login") as caught:
        open_kb(f"http://ann:secret@{host}/")
    assert "secret" not in str(caught.value)


def test_stated_conventions_scan_nothing(serve):
    host, requests = serve()
    open_kb(f"http://{host}/", conventions=STATED).execute("(JOIN r a)")
    (_, _, first), (_, _, second) = requests
    assert first.endswith("LIMIT 1") and "<urn:x:r> <urn:x:a>" in second
    with pytest.raises(QueryFailed, match="`conventions` that state a namespace"):
        open_kb(f"http://{serve((200, JSON), (403, {}))[0]}/")


def test_a_login_can_come_from_the_environment(serve, monkeypatch):
    host, requests = serve()
    with pytest.raises(UserError, match="needs the variable 'KB_KEY'"):
        open_kb(f"http://{host}/?key=${{KB_KEY}}")
    monkeypatch.setenv("KB_KEY", "a/b@c")
    open_kb(f"http://ann:${{KB_KEY}}@{host}/?key=${{KB_KEY}}", conventions=STATED)
    assert requests[0][0] == "/?key=a%2Fb%40c"
    assert requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"ann:a/b@c").decode()


def test_an_entity_that_is_renamed_on_the_server_is_found_by_its_new_name(sparql_server):
    for name in ("Anne", "Anna"):
        sparql_server.store.clear()
        sparql_server.store.load(f'<urn:n:1> <{RDFS.name}> "{name}" .', ox.RdfFormat.TURTLE)
        assert len(open_kb(sparql_server.url).name_index.exact(name)) == 1
