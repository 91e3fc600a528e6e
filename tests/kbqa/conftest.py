import socket
import subprocess
import time
from pathlib import Path

import pyoxigraph as ox
import pytest

from icl_utils.kbqa import open_kb
from icl_utils.kbqa.forms.conventions import RDFS
from icl_utils.kbqa.graph.files import read_triples, table_quads

HERE = Path(__file__).parent
ROW_CAP = 60
INI = """[Database]
DatabaseFile = v.db
[Parameters]
ServerPort = 127.0.0.1:{sql}
DisableUnixSocket = 1
DirsAllowed = .
[HTTPServer]
ServerPort = 127.0.0.1:{http}
ServerThreads = 4
[SPARQL]
ResultSetMaxRows = {cap}
MaxQueryExecutionTime = 20
"""
RDF = ("ships", "freebase", "library", "works")
GRAPHS = {name: f"{name}.ttl" for name in RDF} | {"table": "films.txt"}


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICL_BOOK_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        patch.setenv("LC_ALL", "C.UTF-8")  # names follow the locale
        yield folder


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def virtuoso(program, free_port, tmp_path_factory):
    """The URL of each test graph, on a real server."""
    server, isql = program("virtuoso-t"), program("isql-vt", "isql")
    folder, sql, http = tmp_path_factory.mktemp("virtuoso"), free_port(), free_port()
    (folder / "virtuoso.ini").write_text(INI.format(sql=sql, http=http, cap=ROW_CAP))
    many = "".join(
        f'<urn:n:{i}> <{RDFS.name}> "node {i}" ; <urn:n:in> <urn:n:0> .\n'
        for i in range(3 * ROW_CAP)
    )
    (folder / "many.ttl").write_text(many)
    table = table_quads(list(read_triples(HERE / GRAPHS["table"], [])))
    ox.serialize(table, folder / "table.ttl", ox.RdfFormat.N_TRIPLES)
    for name in RDF:
        (folder / f"{name}.ttl").write_bytes((HERE / GRAPHS[name]).read_bytes())
    names, log = [*GRAPHS, "many"], folder / "log"
    command = [server, "+foreground", "+configfile", "virtuoso.ini"]
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, stdout=out, stderr=out) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while "Server online" not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            load = "".join(f"ld_dir('.', '{name}.ttl', 'urn:graph:{name}');" for name in names)
            check = "select count(*) from DB.DBA.load_list where ll_error is not null;"
            script = f"exec={load} rdf_loader_run(); {check}"
            reply = subprocess.check_output(
                [isql, f"127.0.0.1:{sql}", "dba", "dba", script], text=True
            )
            assert "\n0\n" in reply, reply
            yield {
                n: f"http://127.0.0.1:{http}/sparql?default-graph-uri=urn:graph:{n}" for n in names
            }
        finally:
            process.kill()


@pytest.fixture(scope="session", params=["embedded", "virtuoso"])
def graphs(request):
    """The same graphs, on each back end."""
    if request.param == "virtuoso":
        urls = request.getfixturevalue("virtuoso")
        return {name: open_kb(urls[name]) for name in GRAPHS}
    return {name: open_kb(HERE / file) for name, file in GRAPHS.items()}


@pytest.fixture(scope="session")
def films():
    return open_kb(HERE / GRAPHS["table"])
