"""A SPARQL endpoint, which may be shared with others."""

import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException, HTTPMessage
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, Request, build_opener

import requests
import tenacity
import urllib3
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from SPARQLWrapper import JSON, POST, SPARQLWrapper

from icl_utils import __version__
from icl_utils.addresses import HIDDEN, public_query
from icl_utils.errors import UserError
from icl_utils.kbqa.graph.stores import (
    EndpointDown,
    QueryFailed,
    QueryTimedOut,
    ReplyCut,
    Term,
    read_results,
)
from icl_utils.lm.progress import announce

RETRIES, LONGEST_WAIT = 5, 120  # seconds
_BUSY = (429, 502, 503)


class _Redirects(HTTPRedirectHandler):
    """urllib's own drops a POST's query, and sends the password on to whichever host is named."""

    def redirect_request(self, request: Request, *reply: Any) -> Request | None:
        target, headers = urlsplit(reply[-1]), dict(request.headers)
        headers.pop("Proxy-authorization", None)  # it is added again if there is a proxy again
        # A redirect often leaves out the address's own settings, such as its graph.
        own = urlsplit(request.full_url).query
        settings = (target.query or own).split("&")
        if requests.Session().should_strip_auth(request.full_url, target.geturl()):
            headers.pop("Authorization", None)
            secret = {pair.partition("=")[0] for pair in _keys(own)}
            settings = [pair for pair in settings if pair.partition("=")[0] not in secret]
        address = target._replace(query="&".join(settings)).geturl()
        return Request(address, request.data, headers) if target.scheme != "ftp" else None


@cache
def _opener() -> OpenerDirector:
    """It also trusts what downloads do, since some builds of Python come with no certificates."""
    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or DEFAULT_CA_BUNDLE_PATH)
    return build_opener(_Redirects, HTTPSHandler(context=context))


class _Client(SPARQLWrapper):
    """SPARQLWrapper with our redirects. It has no setting for them, so the sending is replaced."""

    def _query(self) -> tuple[Any, str]:
        try:
            return _opener().open(self._createRequest(), timeout=self.timeout), JSON
        except HTTPError as refusal:  # it is a reply too, with a status and a body
            return refusal, JSON


class _Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes


class Endpoint:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(re.sub(r"\$\{(\w+)\}", _from_environment, url))
            if "@" in parts.path + parts.fragment:
                raise ValueError  # the start of the password would be taken for the host
            self.host = parts.netloc.rpartition("@")[2]
            self.url = parts._replace(netloc=self.host).geturl()
            self._escaped_url = str(requests.Request("POST", self.url).prepare().url)
        except KeyError as error:
            raise UserError(f"The endpoint's address needs the variable {error}. Set it.") from None
        except ValueError:
            raise UserError(
                "The endpoint's address is not a URL. In a password, write / as %2F and # as %23."
            ) from None
        self.timeout, self.where = timeout, f"The endpoint at {self.host}"
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self._login = b64encode(login.encode()).decode() if parts.username else ""
        # A server may repeat these in an error.
        keys = [pair.split("=", 1)[-1] for pair in _keys(parts.query)]
        secrets = [parts.password or parts.username, self._login, *keys]
        self._secrets = {s for secret in secrets if secret for s in (secret, unquote(secret))}

    def select(self, query: str) -> list[tuple[Term, ...]]:
        rows, capped = self._ask(query)
        if capped:
            raise ReplyCut(
                f"{self.where} cut its reply at {len(rows):,} rows. "
                "Raise its limit (ResultSetMaxRows in Virtuoso)."
            )
        return rows

    def stream(self, query: str) -> Iterator[list[str]]:
        """The IRIs and texts in each row of a result that is too long for one reply."""
        # Virtuoso pages through a sorted result only if a subquery does the sorting.
        columns = " ".join(re.findall(r"\?\w+", query.partition("WHERE")[0]))
        pages, offset = f"SELECT {columns} WHERE {{ {query} ORDER BY {columns} }} LIMIT 10000", 0
        with self.scanning("Finding entities by name takes an index of all names"):
            while rows := self._ask(f"{pages} OFFSET {offset}")[0]:
                yield from ([term.value for term in row] for row in rows)
                offset += len(rows)

    @contextmanager
    def scanning(self, why: str) -> Iterator[None]:
        """For queries over the whole graph, which a public endpoint may not allow."""
        try:
            yield
        except EndpointDown:
            raise
        except QueryFailed as failure:
            raise type(failure)(
                f"{failure} {why}, which a public endpoint may not allow. With `conventions` that "
                "state a namespace, a graph is opened and forms are executed with no such scan. "
                "To ask questions, export the part that you need to a file."
            ) from None

    def _ask(self, query: str) -> tuple[list[tuple[Term, ...]], bool]:
        status, headers, body = self._patiently(query)
        detail = "" if status < 300 else self._said(body[:4_000].decode(errors="replace"))
        late = re.search("timed out|timeout|time limit|execution time", detail, re.IGNORECASE)
        # Virtuoso sends partial answers as a success.
        if late or status == 504 or headers.get("x-sql-state") == "S1TAT":
            raise QueryTimedOut(f"{self.where} ran out of time on a query.")
        if status == 401:
            raise EndpointDown(
                f"{self.where} wants a valid login. Give it as https://user:password@host/path."
            )
        if status >= 400:
            raise QueryFailed(f"{self.where} refused a query ({status}): {detail}")
        if status >= 300:
            raise EndpointDown(
                f"{self.where} redirects without end, or to nowhere. Check its address."
            )
        try:
            return read_results(body), "x-sparql-maxrows" in headers
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            if isinstance(error, ValueError) and "json" in headers.get("content-type", ""):
                raise ReplyCut(f"{self.where} sent a reply that stops short.") from None
            raise QueryFailed(
                f"{self.host} did not reply with SPARQL results. Check the endpoint's address."
            ) from None

    def _said(self, words: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            words = words.replace(secret, HIDDEN) if len(secret) > 2 else words
        return " ".join(words.split())[:300]

    def _patiently(self, query: str) -> _Reply:
        def tell(state: tenacity.RetryCallState) -> None:
            if state.upcoming_sleep > 2:
                announce(f"{self.where} is busy. Trying again in {state.upcoming_sleep:.0f} s.")

        def give_up(state: Any) -> None:
            raise EndpointDown(
                f"{self.where} is busy ({state.outcome.result().status}) after "
                f"{state.attempt_number} request(s). "
                f"Try again in {max(state.upcoming_sleep, 60):.0f} s or later."
            )

        return tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda reply: reply.status in _BUSY),
            wait=_wait,
            stop=lambda s: s.attempt_number > RETRIES or s.upcoming_sleep > LONGEST_WAIT,
            before_sleep=tell,
            retry_error_callback=give_up,
        )(self._post, query)

    def _post(self, query: str) -> _Reply:
        client = _Client(self._escaped_url, returnFormat=JSON, agent=f"icl-book/{__version__}")
        client.setMethod(POST)
        client.setOnlyConneg(True)
        client.setQuery(query)
        client.timeout = self.timeout  # type: ignore[assignment]  # setTimeout drops fractions
        if self._login:  # setCredentials sends nothing for a token with no password
            client.addCustomHttpHeader("Authorization", f"Basic {self._login}")
        deadline, reply, body = time.monotonic() + self.timeout, None, bytearray()
        try:
            with client.query().response as reply:
                while part := reply.read1(2**16):
                    body += part
                    if time.monotonic() > deadline:
                        raise TimeoutError
                if not reply.length:  # of what was announced, and has not come
                    return _Reply(reply.status, reply.headers, bytes(body))
        except TimeoutError:
            raise QueryTimedOut(
                f"{self.where} gave no reply in {self.timeout:g} s. Raise `timeout`."
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(getattr(error, "reason", None), ssl.SSLError):
                raise EndpointDown(
                    f"{self.where} failed the check of its certificate: {self._said(str(error))}"
                ) from None
            if reply is None:
                raise EndpointDown(f"{self.where} cannot be reached. Is it running?") from None
        raise ReplyCut(f"{self.where} sent a reply that stops short.")


def _wait(state: Any) -> float:
    """As long as a busy endpoint asks, or else twice as long each time."""
    asked = state.outcome.result().headers.get("retry-after", "")
    try:
        return urllib3.Retry().parse_retry_after(asked)
    except urllib3.exceptions.InvalidHeader:
        return 2 ** (state.attempt_number - 1)


def _keys(query: str) -> list[str]:
    """The settings of an address that may be secret."""
    return [pair for pair in query.split("&") if not public_query(pair)]


def _from_environment(variable: re.Match[str]) -> str:
    return quote(os.environ[variable[1]], safe="")
