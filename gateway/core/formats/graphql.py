"""The operations in a request of GraphQL over HTTP, from every place where a server may look."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from gateway.core.formats.body import FORM, Body
from gateway.core.formats.members import loose_key
from gateway.core.values import Request

_KEYS = frozenset({"query", "variables", "operationName", "extensions"})
# What servers call the name of a stored document, which they may run in place of `query`.
_STORED = frozenset(
    {"persistedquery", "id", "documentid", "docid", "queryid", "operationid", "hash", "queryhash"}
)
_PERSISTED = "a persisted query cannot be read; send the query's text alone"
_OPENS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_LONGEST_EXTENSIONS = 64 * 1024
_LONGEST_FORM = 1024 * 1024
_MOST_PAIRS = 1000


@dataclass(frozen=True, slots=True)
class Operation:
    kind: str
    """query, mutation or subscription."""
    fields: tuple[str, ...]
    """The root fields by their own names, each once."""


def read_operations(request: Request, body: Body) -> tuple[Operation, ...]:
    """All of them, whichever `operationName` picks. Raises ValueError if they cannot be told."""
    if request.websocket:
        raise ValueError("GraphQL inside a WebSocket cannot be read")
    documents = list(_in_pairs(request.query or ""))
    if body.content:
        documents += _in_body(body, needs_query=not documents)
    if not documents:
        return ()
    from gateway.core.formats.graphql_documents import root_fields  # graphql-core is slow to load.

    return tuple(Operation(*found) for found in root_fields(documents))


def _in_body(body: Body, *, needs_query: bool) -> Iterator[str]:
    if body.media_type == b"application/graphql":
        yield _text(body.content)
    elif body.media_type == FORM and not _OPENS_JSON.match(body.content):
        found = list(_in_pairs(body.form_text, only=_KEYS))
        if needs_query and not found:
            raise ValueError("the form has no GraphQL query")
        yield from found
    else:
        parsed = body.json
        for entry in (parsed or [None]) if isinstance(parsed, list) else [parsed]:
            yield from _in_object(entry, needs_query=needs_query or entry is not parsed)


def _in_object(entry: object, *, needs_query: bool) -> Iterator[str]:
    if not isinstance(entry, dict):
        raise ValueError("the JSON is no GraphQL request")
    if not entry.keys() <= _KEYS:
        _refuse_stored(entry)
        raise _unknown_key()
    _check_extensions(entry.get("extensions"))
    query = entry.get("query")
    if isinstance(query, str):
        yield query
    elif needs_query or query is not None:
        raise ValueError("the JSON has no GraphQL query")


def _in_pairs(text: str, only: frozenset[str] | None = None) -> Iterator[str]:
    if text.count("&") + text.count(";") > _MOST_PAIRS:
        raise ValueError(f"the query or form has more than {_MOST_PAIRS} keys")
    if len(text) > _LONGEST_FORM:
        raise ValueError(f"the form is longer than {_LONGEST_FORM} bytes; send JSON")
    for pair in filter(None, text.split("&")):
        key, _, value = pair.partition("=")
        key = _unquoted(key)
        # Some servers split at `;` too.
        hidden = (_unquoted(piece.partition("=")[0]) for piece in pair.split(";")[1:])
        if any(_plain(each) in _STORED | {"query", "extensions"} for each in hidden):
            raise ValueError("a GraphQL key follows a ; in the query or form")
        if key == "query" and ";" not in value:
            yield _unquoted(value)
        elif key == "extensions":
            _check_extensions(_unquoted(value))
        elif _plain(key) in _STORED:
            raise ValueError(_PERSISTED)
        elif key == "query":
            raise ValueError("the query has a ; at which some servers cut it; send it as %3B")
        elif _plain(key) in ("query", "extensions") or (only is not None and key not in only):
            raise _unknown_key()


def _plain(key: str) -> str:
    """`Query`, `query[]` and `[query]` are all `query` to some server."""
    return loose_key(key.lstrip("[").replace("]", "[").partition("[")[0])


def _unquoted(text: str) -> str:
    if re.search(r"%(?![0-9a-fA-F]{2})", text):
        raise ValueError("the query or form is not properly percent-encoded")
    return _text(unquote_to_bytes(text.replace("+", " ").encode("latin-1")))


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ValueError("the body is not UTF-8") from None


def _check_extensions(extensions: object) -> None:
    if isinstance(extensions, str) and extensions:
        if len(extensions) > _LONGEST_EXTENSIONS:
            raise ValueError(f"GraphQL's extensions are longer than {_LONGEST_EXTENSIONS} bytes")
        try:
            extensions = json.loads(extensions)
        except (ValueError, RecursionError):
            raise ValueError("GraphQL's extensions are not JSON") from None
    if isinstance(extensions, dict):
        _refuse_stored(extensions)
    elif extensions:
        raise ValueError("GraphQL's extensions are no JSON object")


def _refuse_stored(keys: Iterable[str]) -> None:
    if not _STORED.isdisjoint(map(loose_key, keys)):
        raise ValueError(_PERSISTED)


def _unknown_key() -> ValueError:
    return ValueError("GraphQL's keys are query, variables, operationName and extensions, as such")
