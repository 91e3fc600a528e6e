"""Addresses without their credentials, for whatever is written or printed."""

import re
from typing import Any

HIDDEN = "…"
# What SPARQL's protocols define. Any other value in a query may be a key, whatever its name.
_SETTINGS = ("default-graph-uri", "named-graph-uri", "graph")
_SCHEME = r"(?:\b[a-z][a-z0-9+]{1,15}://|\bhttps?:/)"  # as a path, an address has one slash
_WHOLE = re.compile(rf"({_SCHEME})([^\n]*)", re.IGNORECASE)
_IN_TEXT = re.compile(rf"""({_SCHEME})((?:[^\s"'`\\]|["'`\\](?=[^\s",]*@))*)""", re.IGNORECASE)


def public_query(query: str) -> str:
    return "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in _SETTINGS)


def redacted_text(text: str) -> str:
    """With no login and no key in any address that the text holds."""
    return _IN_TEXT.sub(_redacted_address, text)


def redacted(value: Any) -> Any:
    """The same for parameters. A value that is one address may hold any character."""
    if isinstance(value, dict):
        return {redacted(key): redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(redacted, value))
    if not isinstance(value, str):
        return value
    return _redacted_address(whole) if (whole := _WHOLE.fullmatch(value)) else redacted_text(value)


def _redacted_address(found: re.Match[str]) -> str:
    scheme, rest = found.groups()
    authority, after = re.findall(r"([^/?#]*)(.*)", rest)[0]
    if "@" in after:  # a password may hold a slash, so there is no telling where the host starts
        return scheme + HIDDEN
    path, _, query = after.partition("#")[0].partition("?")
    kept = public_query(query)
    query = query if kept == query else f"{kept}&{HIDDEN}".lstrip("&")
    return scheme + authority.rpartition("@")[2] + path + f"?{query}" * bool(query)
