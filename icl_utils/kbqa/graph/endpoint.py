"""A SPARQL endpoint, which may be shared with others.

It is asked through requests: SPARQLWrapper's urllib drops a POST's query at a redirect, and sends
the password on to whichever host the redirect names.
"""

import os
import re
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import requests
import urllib3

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
_REDIRECTS = 5
_BUSY = (429, 502, 503)
_HEADERS = {"Accept": "application/sparql-results+json", "User-Agent": f"icl-book/{__version__}"}


class Endpoint:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(re.sub(r"\$\{(\w+)\}", _from_environment, url))
            if "@" in parts.path + parts.fragment:
                raise ValueError  # the start of the password would be taken for the host
            self.host = parts.netloc.rpartition("@")[2]
            self.url = parts._replace(netloc=self.host).geturl()
            requests.Request("POST", self.url).prepare()
        except KeyError as error:
            raise UserError(f"The endpoint's address needs the variable {error}. Set it.") from None
        except ValueError:
            raise UserError(
                "The endpoint's address is not a URL. In a password, write / as %2F and # as %23."
            ) from None
        self.timeout, self.where = timeout, f"The endpoint at {self.host}"
        self.session = requests.Session()
        self.session.headers.update(_HEADERS)
        login = [unquote(part or "").encode() for part in (parts.username, parts.password)]
        self.auth = tuple(login) if parts.username else None
        # A server may repeat these in an error.
        keys = set(parts.query.split("&")) - set(public_query(parts.query).split("&"))
        secrets = [parts.password or parts.username, *(key.split("=", 1)[-1] for key in keys)]
        self._secrets = {s for secret in secrets if secret for s in (secret, unquote(secret))}
        self._secrets |= {b64encode(b":".join(login)).decode()} if self.auth else set()

    def select(self, query: str) -> list[tuple[Term, ...]]:
        rows, capped = self._ask(query)
        if capped:
            raise ReplyCut(
                f"{self.where} cut its reply at {len(rows):,} rows. "
                "Raise its limit (ResultSetMaxRows in Virtuoso)."
            )
        return rows

    def stream(self, query: str) -> Iterable[tuple[Term, ...]]:
        # Virtuoso pages through a sorted result only if a subquery does the sorting.
        columns = " ".join(re.findall(r"\?\w+", query.partition("WHERE")[0]))
        pages, offset = f"SELECT {columns} WHERE {{ {query} ORDER BY {columns} }} LIMIT 10000", 0
        with self.scanning("Finding entities by name takes an index of all names"):
            while rows := self._ask(f"{pages} OFFSET {offset}")[0]:
                yield from rows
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
        reply, body = self._patiently(query)
        detail = "" if reply.ok else self._said(body[:4_000].decode(errors="replace"))
        late = re.search("timed out|timeout|time limit|execution time", detail, re.IGNORECASE)
        # Virtuoso sends partial answers as a success.
        if late or reply.status_code == 504 or reply.headers.get("x-sql-state") == "S1TAT":
            raise QueryTimedOut(f"{self.where} ran out of time on a query.")
        if reply.status_code == 401:
            raise EndpointDown(
                f"{self.where} wants a valid login. Give it as https://user:password@host/path."
            )
        if not reply.ok:
            raise QueryFailed(f"{self.where} refused a query ({reply.status_code}): {detail}")
        try:
            return read_results(body), "x-sparql-maxrows" in reply.headers
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            if isinstance(error, ValueError) and "json" in reply.headers.get("content-type", ""):
                raise ReplyCut(f"{self.where} sent a reply that stops short.") from None
            raise QueryFailed(
                f"{self.host} did not reply with SPARQL results. Check the endpoint's address."
            ) from None

    def _said(self, words: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            words = words.replace(secret, HIDDEN) if len(secret) > 2 else words
        return " ".join(words.split())[:300]

    def _patiently(self, query: str) -> tuple[requests.Response, bytes]:
        """Waits as long as a busy endpoint asks, or else twice as long each time."""
        for attempt in range(RETRIES + 1):
            reply, body = self._following(query)
            if reply.status_code not in _BUSY:
                return reply, body
            try:
                wait = urllib3.Retry().parse_retry_after(reply.headers["retry-after"])
            except (KeyError, urllib3.exceptions.InvalidHeader):
                wait = 2**attempt
            if wait > LONGEST_WAIT or attempt == RETRIES:
                break
            if wait > 2:
                announce(f"{self.where} is busy. Trying again in {wait:.0f} s.")
            time.sleep(wait)
        raise EndpointDown(
            f"{self.where} is busy ({reply.status_code}) after {attempt + 1} request(s). "
            f"Try again in {max(wait, 60):.0f} s or later."
        )

    def _following(self, query: str) -> tuple[requests.Response, bytes]:
        address, auth = self.url, self.auth
        for _ in range(_REDIRECTS):
            reply, body = self._post(address, query, auth)
            if not reply.is_redirect:
                return reply, body
            target = urlsplit(urljoin(address, reply.headers["location"]))
            # A redirect often leaves out the address's own settings, such as its graph.
            settings = urlsplit(address).query
            if self.session.should_strip_auth(address, target.geturl()):
                auth, settings = None, public_query(settings)
            address = target._replace(query=target.query or settings).geturl()
        raise EndpointDown(f"{self.where} redirects without end. Check its address.")

    def _post(self, address: str, query: str, auth: Any) -> tuple[requests.Response, bytes]:
        deadline, parts = time.monotonic() + self.timeout, []
        late = QueryTimedOut(f"{self.where} gave no reply in {self.timeout:g} s. Raise `timeout`.")
        options = {"auth": auth, "timeout": self.timeout, "allow_redirects": False, "stream": True}
        try:
            with self.session.post(address, {"query": query}, **options) as reply:
                while part := reply.raw.read1(2**16, decode_content=True):
                    parts.append(part)
                    if time.monotonic() > deadline:
                        raise late
                return reply, b"".join(parts)
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
            raise late from None
        except requests.exceptions.SSLError as error:
            raise EndpointDown(
                f"{self.where} failed the check of its certificate: {self._said(str(error))}"
            ) from None
        except requests.RequestException:
            raise EndpointDown(f"{self.where} cannot be reached. Is it running?") from None
        except urllib3.exceptions.HTTPError:
            raise ReplyCut(f"{self.where} sent a reply that stops short.") from None


def _from_environment(variable: re.Match[str]) -> str:
    return quote(os.environ[variable[1]], safe="")
