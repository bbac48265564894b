"""What a condition would have said of a past request, where the record is enough to tell.

A condition is given a request that raises as soon as an unrecorded part of it is read, so one that
is added later can never be answered from a blank.
"""

import json
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NoReturn, cast

from gateway.audit.write.encoding import NO_NAME
from gateway.core.formats import git_routes
from gateway.core.formats.body import Body
from gateway.core.values import NeedsBody, Request
from gateway.policy.eval.conditions import (
    Condition,
    NoOtherQueryKeys,
    holds_in_all_views,
    holds_in_any_view,
)
from gateway.policy.eval.git import Git
from gateway.policy.eval.has_body import HasBody
from gateway.policy.eval.mcp import Mcp
from gateway.policy.eval.model_calls import ModelCalls
from gateway.policy.eval.names import LONGEST_RECORDED
from gateway.policy.eval.views import Pairs, RequestViews
from gateway.policy.tools.recorded_request import Past
from gateway.policy.tools.sample_request import PUSH_PATH, command_list

BODY, HEADERS, QUERY = "the body", "header values", "query values"
_SERVICES = ("service=git-upload-pack", "service=git-receive-pack")
_GIT_TYPES = (git_routes.FETCH_TYPE, git_routes.PUSH_TYPE, git_routes.LFS_TYPE, b"text/plain")


class Unrecorded(Exception):
    """Its text names what is missing."""


class _Request:
    def __init__(self, past: Past) -> None:
        self._past = past

    def __getattr__(self, name: str) -> object:
        past = self._past
        if name in ("headers", "authority"):
            raise Unrecorded(HEADERS)
        if name in ("path", "target") and past.is_cut("path"):
            raise Unrecorded("the end of the path")
        if name in ("query", "target") and past.row["query_keys"]:
            raise Unrecorded(QUERY)
        return getattr(past.request, name)


class _QueryValue:
    def _fail(self, *_: object) -> NoReturn:
        raise Unrecorded(QUERY)

    __getattr__ = __contains__ = __eq__ = __bool__ = __str__ = _fail
    __hash__ = object.__hash__  # Repeats are dropped before any rule reads a value.


class _Readings(RequestViews):
    def __init__(self, past: Past, *, judges_messages: bool) -> None:
        request = cast(Request, _Request(past))
        super().__init__(request, None, past.grant, judges_messages=judges_messages)
        self._past = past

    @cached_property
    def methods(self) -> set[str]:
        if self._past.overrides_method:
            raise Unrecorded("the method override")
        return {self.request.method.upper()}

    @cached_property
    def pairs(self) -> Pairs:
        keys = self._past.row["query_keys"]
        if NO_NAME in keys or self._past.is_cut("query_keys"):
            raise Unrecorded(QUERY)
        return [(key, cast(str, _QueryValue())) for key in keys]


class Evidence:
    def __init__(self, past: Past, *, judges_messages: bool) -> None:
        self._past = past
        self._readings = _Readings(past, judges_messages=judges_messages)

    def holds(self, condition: Condition, *, matches_all: bool) -> bool:
        """Raises Unrecorded."""
        test = holds_in_all_views if matches_all else holds_in_any_view
        past = self._past
        if isinstance(condition, HasBody):
            return self._had_body() == condition.expected
        try:
            return test(condition, self._readings)
        except NeedsBody:
            missing = BODY
        except Unrecorded as error:
            missing = str(error)
        if past.is_cut("path") or past.overrides_method:
            raise Unrecorded(missing)
        if isinstance(condition, Git):
            try:
                answers = {test(condition, views) for views in self._as_git}
            except NeedsBody:
                raise Unrecorded(BODY) from None
            if len(answers) == 1:
                return answers.pop()
        elif isinstance(condition, Mcp):
            # One call is enough to fail a strict test, or to pass a generous one.
            if any(test(condition, call) != matches_all for call in self._tool_calls):
                return not matches_all
        elif isinstance(condition, ModelCalls):
            # The name alone can do the same.
            if self._model_call and test(condition, self._model_call) != matches_all:
                return not matches_all
        elif isinstance(condition, NoOtherQueryKeys):
            # One key too many settles it. None does not, since a value may hide one after a `;`.
            query = "&".join(key for key in past.row["query_keys"] if key != NO_NAME)
            if not test(condition, RequestViews(replace(past.request, query=query))):
                return False
        raise Unrecorded(missing)

    def _had_body(self) -> bool:
        """A GET whose row shows no body is taken to have had none."""
        past = self._past
        if past.row["bytes_up"] or past.details.get("has_body"):
            return True
        if past.request.method in ("GET", "HEAD") or (past.went_out and past.row["status"]):
            return False
        raise Unrecorded(BODY)

    @cached_property
    def _as_git(self) -> list[RequestViews]:
        """Each request that the row may stand for, as far as a `git` condition tells them apart."""
        past, found = self._past, []
        keys = past.row["query_keys"]
        queries = [*(_SERVICES if keys == ["service"] else ()), past.blank_query or None]
        # A GET, or a call that a rule has named as another, is no push in disguise.
        is_known = past.request.method in ("GET", "HEAD") or "git" in past.details
        may_push = not is_known or past.request.path.endswith(PUSH_PATH)
        kinds = [kind for kind in _GIT_TYPES if may_push or kind != git_routes.PUSH_TYPE]
        for query, kind in product(queries, kinds):
            request = replace(past.request, query=query, headers=((b"content-type", kind),))
            route = git_routes.route(request)
            if past.details.get("git") in (None, route and route.call.name.lower()):
                found.append(RequestViews(request, self._push(request), past.grant))
        return found

    def _push(self, request: Request) -> Body | None:
        updates = [] if self._past.is_probe else self._past.updates
        if updates is None or self._past.details.get("push_options"):
            return None
        return Body(request, command_list(updates))

    @cached_property
    def _model_call(self) -> RequestViews | None:
        name = self._past.details.get("model")
        if not isinstance(name, str) or len(name) >= LONGEST_RECORDED:
            return None
        request = replace(self._past.request, headers=((b"content-type", b"application/json"),))
        return RequestViews(request, Body(request, json.dumps({"model": name}).encode()))

    @cached_property
    def _tool_calls(self) -> list[RequestViews]:
        request = replace(self._past.request, headers=((b"content-type", b"application/json"),))
        calls = (
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}
            for tool in self._past.names("tools") or ()
        )
        return [RequestViews(request, Body(request, json.dumps(call).encode())) for call in calls]
