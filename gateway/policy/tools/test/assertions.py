"""What a test shows beyond the decision: what is sent, and what a denial rests on."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from gateway.core.errors import Denial, Reason
from gateway.core.formats import git, git_routes
from gateway.core.formats.body import Body
from gateway.core.values import Decision, Grant, Request
from gateway.policy.eval.field_names import FieldName
from gateway.policy.eval.graphql import GraphQL
from gateway.policy.eval.guardrails import CEILING
from gateway.policy.eval.mcp import Mcp
from gateway.policy.eval.model_calls import ModelCalls
from gateway.policy.eval.policy import Policy
from gateway.policy.eval.recording import Recording
from gateway.policy.eval.views import RequestViews
from gateway.policy.tools.sample_request import PUSH_PATH

_NO_PUSH = "it is not a push as git sends one (name the refs under `push`, in place of `body`)"
_READERS: tuple[Callable[[RequestViews], object], ...] = (
    lambda views: views.body.json,
    lambda views: views.body.form_text,
    GraphQL(None, ["*"]).matches_all,
    Mcp(["*"], None).matches_all,
    ModelCalls().matches_all,
)


def sends_mismatches(
    wanted: Iterable[tuple[str, object]], request: Request, body: bytes, decision: Decision
) -> Iterator[str]:
    """Each field that the upstream would get with another value than the wanted one."""
    if narrowed := decision.narrowed:
        request, body = narrowed.request, body if narrowed.body is None else narrowed.body
    views = RequestViews(request, Body(request, body))
    for field, value in wanted:
        try:
            found = Recording([field]).of(views)
        except Denial as denial:
            yield f"{field} cannot be read: {denial.detail}."
            continue
        got = cast(dict[str, Any], found.get("recorded", {})).get(field)
        if FieldName.parse(field).place != "json" and isinstance(value, int | float):
            value = _text(value)
        if "unreadable" in found:
            yield f"{field} cannot be read from the body."
        elif _text(got) != _text(value):  # As text, since True == 1.
            yield f"{field} is sent as {_shown(got)}, where the test expects {_shown(value)}."


def unreadable(
    policy: Policy, request: Request, body: bytes, grant: Grant, decision: Decision
) -> str | None:
    """What is wrong with the body, if a denial rests on that."""
    if decision.reason not in (Reason.NO_MATCHING_RULE, Reason.DENIED_BY_RULE):
        return None
    if request.is_tunnel or not (body or request.method == "POST"):
        return None
    views = RequestViews(request, Body(request, body), grant)
    meant_as_push = request.path.endswith(PUSH_PATH) or body.lstrip(b'["').startswith(b"refs/")
    if meant_as_push and not _is_push(views):
        return _NO_PUSH
    grounds = [[decision.detail]] if decision.reason is Reason.DENIED_BY_RULE else []
    rules = policy.rules if decision.reason is Reason.NO_MATCHING_RULE else None
    if policy.guard and decision.rule == CEILING:
        rules = policy.guard.rules
    grounds += [rule.misses(views) for rule, _ in rules.for_host(request)] if rules else []
    for cause in _read_errors(views):
        if any(wants and all(cause in each for each in wants) for wants in grounds):
            return cause
    return None


def _is_push(views: RequestViews) -> bool:
    try:
        git.read_push(views.body)
    except (ValueError, Denial):
        return False
    return git_routes.media_types(views.request) == [git_routes.PUSH_TYPE]


def _read_errors(views: RequestViews) -> Iterator[str]:
    for read in _READERS:
        try:
            read(views)
        except ValueError as error:
            yield str(error).partition(": send it ")[0]
        except Denial:
            return


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _shown(value: object) -> str:
    return "nothing" if value is None else _text(value)
