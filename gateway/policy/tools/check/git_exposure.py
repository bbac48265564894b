"""`git` rules that another rule undoes, or whose credential git cannot use."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from gateway.core.formats.body import Body
from gateway.core.formats.git import Update
from gateway.core.formats.git_routes import PUSH_TYPE
from gateway.core.values import Denial, Request
from gateway.policy.eval.hosts import HostPattern
from gateway.policy.load.errors import quoted
from gateway.policy.load.included_files import Origin
from gateway.policy.load.schema import AllowSpec
from gateway.policy.load.template import LoadedPolicy
from gateway.policy.tools.check.findings import Code, Finding
from gateway.policy.tools.sample_request import PUSH_PATH, command_list

_MOST_TRIED = 32
_WILDCARD = re.compile(r"\*+")
_PUSH = command_list([Update("refs/heads/any-branch", deletes=False)])
_BASIC_USERS = {"github.com": "x-access-token", "gitlab.com": "oauth2"}


def unjudged_pushes(policy: LoadedPolicy, rules: Sequence[Origin[AllowSpec]]) -> Iterator[Finding]:
    """Tries real pushes, so that `unless`, deny rules and guardrails all count."""
    suspects = {rule.name: rule for rule in rules if not rule.spec.git and not rule.preset}
    by_host: dict[HostPattern, list[Origin[AllowSpec]]] = {}
    for rule in rules if suspects else ():
        for host in rule.spec.hosts if rule.spec.git else ():
            by_host.setdefault(host, []).append(rule)
    for host, restricting in by_host.items():
        named = {
            _WILDCARD.sub("any", text.strip("/").removesuffix(".git").replace("**", "*/*")): rule
            for rule in reversed(restricting[:_MOST_TRIED])
            for text in (rule.spec.git and rule.spec.git.repos) or ["**"]
        }
        others = _reached(policy, host, depth=next(iter(named)).count("/") + 1)
        for name in [*islice(named, _MOST_TRIED), *islice(others, _MOST_TRIED)]:
            allowing = _allowing(policy, host, f"{name}.git") or ""
            if allowing not in suspects:
                allowing = _allowing(policy, host, name) or ""
            if wide := suspects.pop(allowing, None):
                message = (
                    f"{wide.name} has no `git`, so it lets any ref of {quoted(name)} be pushed or "
                    f"deleted, whatever {named.get(name, restricting[0]).name} says: "
                    "give it `methods: GET`, or `git` in place of `paths`"
                )
                yield Finding.at(wide, Code.UNJUDGED_PUSH, message)


def bearer_tokens(policy: LoadedPolicy, rules: Sequence[Origin[AllowSpec]]) -> Iterator[Finding]:
    for rule in rules:
        name = rule.spec.credential
        if not rule.spec.git or name is None:
            continue
        credential = policy.origins[name]
        if (inject := credential.spec.inject) and inject.model_fields_set:
            continue
        for host in rule.spec.hosts:
            if user := _BASIC_USERS.get(host.name):
                fix = "give the preset a `git_credential`" if rule.preset else "give git one"
                message = (
                    f"{rule.name} sends {quoted(name)} as a bearer token, which {host.name} does "
                    f"not take for git: {fix} with `inject: {{basic: {user}}}`"
                )
                yield Finding.at(credential, Code.GIT_BEARER, message, at_key=True)


def _reached(policy: LoadedPolicy, host: HostPattern, depth: int) -> Iterator[str]:
    """Repositories that the `paths` of the host's rules may lead to."""
    for rule, _ in islice(policy.rules.for_host(_push(host, "")), _MOST_TRIED):
        for path in policy.rule_origins[rule.name].spec.paths or ():
            if not path.text.startswith("/api/"):
                segments = [*path.text.strip("/").split("/"), *["*"] * depth][:depth]
                yield _WILDCARD.sub("any", "/".join(segments)).removesuffix(".git")


def _allowing(policy: LoadedPolicy, host: HostPattern, repository: str) -> str | None:
    request = _push(host, repository)
    try:
        decision = policy.decide(request, Body(request, _PUSH))
    except Denial:
        return None
    return decision.rule if decision.allowed else None


def _push(host: HostPattern, repository: str) -> Request:
    path, headers = f"/{repository}{PUSH_PATH}", ((b"content-type", PUSH_TYPE),)
    return Request(
        "POST", host.strict_scheme, host.example, host.strict_port, path, headers=headers
    )
