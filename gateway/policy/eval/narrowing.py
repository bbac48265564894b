"""A rule's or an include's `narrow`: which changes go together, and the request they make."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import Any
from urllib.parse import quote

from gateway.core.formats import json_body
from gateway.core.formats.body import FORM
from gateway.core.http import fields
from gateway.core.values import Denial, Headers, Narrowed, Reason
from gateway.policy.eval.edits import ABSENT, NUMBER, Change, in_form, in_headers, in_json, without
from gateway.policy.eval.field_names import EACH, FieldName, FormKey, json_key
from gateway.policy.eval.globs import PathPattern
from gateway.policy.eval.views import RequestViews, header_key

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NOT_NARROWED = {name.decode() for name in fields.HOP_BY_HOP}.union(
    ("host", "content-length", "content-encoding", "expect", "trailer"),
    ("sec-websocket-key", "sec-websocket-version", "sec-websocket-extensions"),
)
_ABOUT_THE_OLD_BODY = frozenset(
    {"content-length", "content-encoding", "content-md5", "content-digest", "repr-digest", "digest"}
)
_CHECKSUMS = ("x-amz-checksum-", "x-amz-sdk-checksum-", "x-amz-content-sha256", "x-goog-hash")
_BODILESS = frozenset({"GET", "HEAD", "OPTIONS", "DELETE"})
# Model APIs refuse a field that they do not know, and these take none of those that shape a reply.
_NO_REPLY = [
    PathPattern(path)
    for path in (
        "/v1/messages/count_tokens",
        "/v1/responses/input_tokens",
        "/v1/responses/compact",
        "/v1/embeddings",
        "/*/models/*:countTokens",
        "/*/models/*:embedContent",
        "/*/models/*:batchEmbedContents",
        "/*/projects/*/locations/*/publishers/*/models/*:countTokens",
        "/*/projects/*/locations/*/publishers/anthropic/models/count-tokens:rawPredict",
        "/model/*/count-tokens",
    )
]
# OpenAI's two formats name the cap on a reply differently, and each refuses the other's name.
_REPLY_CAPS = {
    "/v1/responses": "json.max_output_tokens",
    "/v1/chat/completions": "json.max_completion_tokens",
}


class Narrowing:
    def __init__(
        self,
        set: Mapping[str, object] | None = None,
        max: Mapping[str, object] | None = None,
        remove: Iterable[str] | None = None,
    ) -> None:
        """Raises ValueError."""
        changes = [Change("set", FieldName.parse(n), v) for n, v in (set or {}).items()]
        changes += [Change("max", FieldName.parse(n), _limit(n, v)) for n, v in (max or {}).items()]
        changes += [Change("remove", FieldName.parse(n)) for n in dict.fromkeys(remove or ())]
        for change in changes:
            _check(change)
        for one, other in combinations([change.field for change in changes], 2):
            _check_apart(one, other)
        self._take(changes)

    def under(self, outer: "Narrowing", *, has_fields: bool = True) -> "Narrowing":
        """These changes, then an include's. Raises ValueError if that would undo one of these.

        Without `has_fields`, the rule's bodies are neither JSON nor forms, and are left alone.
        """
        added = [
            replace(change, is_inherited=True)
            for change in outer.changes
            if has_fields or change.field.place not in ("json", "form")
        ]
        for first, second in product(self.changes, added):
            if not (first.implies(second) or second.implies(first) or _caps(second, first)):
                _check_apart(first.field, second.field)
        both = Narrowing()
        both._take([*self.changes, *added])
        return both

    def _take(self, changes: list[Change]) -> None:
        self.changes = changes
        in_query = [quote(c.field.name) for c in changes if c.field.place == "query"]
        self._overriding = {
            change.field: [k for k in _in_query(change.field) if not any(map(k.may_be, in_query))]
            for change in changes
            if change.field.place in ("json", "form")
        }
        self._reads_body = bool(self._overriding)

    def apply(self, views: RequestViews) -> tuple[Narrowed | None, dict[str, object]]:
        """None if the request is as it should be. Raises a Denial, or NeedsBody."""
        if views.request.websocket and self._reads_body and not views.judges_messages:
            raise Denial(Reason.DENIED_BY_RULE, "the rule narrows a body, and a WebSocket has none")
        request = views.request
        headers, query, body = request.headers, request.query or "", None
        document: Any = ABSENT
        done: dict[str, object] = {}
        applied: list[Change] = []
        for change in self.changes:
            field = change.field
            try:
                if change.is_inherited and _has_no_place(change, self.changes, views):
                    continue
                if field.place in ("json", "form") and _is_for_other_messages(change, views):
                    continue
                applied.append(change)
                before = (headers, query, document)
                if field.place == "headers":
                    headers = in_headers(headers, change)
                elif field.place == "query":
                    query = in_form(query, change)
                else:
                    if document is ABSENT:
                        document = _document(views, field.place)
                        before = (headers, query, document)
                    narrow = in_form if field.place == "form" else in_json
                    document = narrow(document, change)
                    query = without(query, self._overriding[field])
            except ValueError as error:
                detail = f"the rule narrows {field.text}, which cannot be done: {error}"
                raise Denial(Reason.DENIED_BY_RULE, detail) from None
            if before[:2] != (headers, query) or before[2] is not document:
                done[field.text] = change.verb

        if document is not ABSENT:
            held = views.body
            if any(change.field.place == "form" for change in applied):
                # A server that ignores Content-Encoding would not find what was checked.
                if held.codings or document != held.form_text:
                    body = document.encode("latin-1")
                    headers = describing(headers, body, None if held.media_type == FORM else FORM)
            elif document is not held.json_if_labelled or not held.is_labelled_json:
                body = json_body.write(document)
                label = None if held.is_labelled_json else b"application/json"
                headers = describing(headers, body, label)
        if not done and body is None:
            return None, {}
        sent_query = request.query if query == (request.query or "") else query or None
        narrowed = Narrowed(replace(request, headers=headers, query=sent_query), body)
        return narrowed, {"narrowed": done} if done else {}


def _caps(change: Change, other: Change) -> bool:
    """Whether it is a `max` on a number that the other sets."""
    return change.verb == "max" and change.field == other.field and other.number is not None


def _has_no_place(change: Change, changes: list[Change], views: RequestViews) -> bool:
    """An include's `narrow` meets all that its rules let out, also requests it is not meant for."""
    place = change.field.place
    if place not in ("json", "form"):
        return False
    if views.methods <= _BODILESS and not views.body.content:
        return True
    if place == "json" and (
        any(path.matches_all(views.strict_path) for path in _NO_REPLY)
        or _is_other_formats_cap(change, changes, views.request.path)
    ):
        document = views.body.json_if_labelled
        return in_json(document, replace(change, verb="remove")) is document
    return False


def _is_other_formats_cap(change: Change, changes: list[Change], path: str) -> bool:
    """Only if the path's own is capped too, or a sandbox could change formats to escape the cap."""
    own, name = _REPLY_CAPS.get(path), change.field.text
    return (
        name != own
        and name in _REPLY_CAPS.values()
        and any(each.field.text == own and each.verb != "remove" for each in changes)
    )


def _is_for_other_messages(change: Change, views: RequestViews) -> bool:
    """A handshake has no body, and an event that only acts on a response takes no added field."""
    if views.request.event in (None, "response.create"):
        return views.judges_messages
    document = views.body.json_if_labelled
    return in_json(document, replace(change, verb="remove")) is document


def _limit(name: str, value: object) -> int | float:
    """A parameter's value arrives as text."""
    if isinstance(value, str) and NUMBER.fullmatch(value):
        value = json_body.read(value.encode())
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"the max of {name} must be a number, such as 4096")
    return value


def _check(change: Change) -> None:
    field = change.field
    if not _is_json(change.value):
        raise ValueError(f"the value for {field.text} is nothing that JSON can hold: quote it")
    if field.place == "json":
        if change.verb == "remove" and field.steps[-1] == EACH:
            raise ValueError(f"{field.text}: to empty the array, set it to []")
        return
    if change.verb == "set" and not isinstance(change.value, str | int | float):
        raise ValueError(f"the value for {field.text} must be text, a number, true or false")
    if field.place == "headers":
        if header_key(field.name) in _NOT_NARROWED:
            raise ValueError(f"{field.text} routes or frames the request, and cannot be narrowed")
        if _CONTROL.search(change.text) or change.text != change.text.strip(" \t"):
            raise ValueError(
                f"the value for {field.text} has a control character, or a blank at one end"
            )


def _is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(member) for key, member in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)


def _check_apart(one: FieldName, other: FieldName) -> None:
    places = {one.place, other.place}
    if places == {"json", "form"}:
        raise ValueError("a body is JSON or a form: narrow json. and form. in separate rules")
    if "headers" in places:
        keys = {header_key(f.name) for f in (one, other) if f.place == "headers"}
        same = len(places) == 1 and len(keys) == 1
        same = same or (keys == {"content-type"} and not places.isdisjoint(("json", "form")))
    elif places == {"json"}:
        same = all(json_key(a) == json_key(b) for a, b in zip(one.steps, other.steps, strict=False))
    else:
        same = len(places) == 1 and FormKey(one.name).may_be(quote(other.name))
    if same:
        raise ValueError(f"{one.text} and {other.text} would undo each other: keep one of them")


def _document(views: RequestViews, place: str) -> Any:
    return views.body.form_text if place == "form" else views.body.json_if_labelled


def _in_query(field: FieldName) -> list[FormKey]:
    """How a query could override a field of the body, as it does in Rails and in gRPC gateways."""
    steps = field.steps[: field.steps.index(EACH)] if EACH in field.steps else field.steps
    if not steps:
        return []
    return [FormKey(steps[0] + "".join(f"[{s}]" for s in steps[1:])), FormKey(".".join(steps))]


def describing(headers: Headers, body: bytes, media_type: bytes | None) -> Headers:
    kept = []
    for name, value in headers:
        key = header_key(name.decode("latin-1"))
        stale = key in _ABOUT_THE_OLD_BODY or key.startswith(_CHECKSUMS)
        if not stale and not (media_type and key == "content-type"):
            kept.append((name, value))
    if media_type:
        kept.append((b"Content-Type", media_type))
    return (*kept, (b"Content-Length", b"%d" % len(body)))
