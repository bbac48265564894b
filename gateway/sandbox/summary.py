"""What a run did, in a few lines, with the policy line that would allow each denied host."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.model import DEFAULT_PORTS, Decision, Outcome, Reason, Request
from gateway.passage.observer import verdict
from gateway.policy.policy import Policy
from gateway.protocols.git_routes import Call, route
from gateway.protocols.hosts import join_authority

_MOST_SHOWN = 10
_MOST_KEPT = 1000
_MOST_PATHS = 3
_MOST_METHODS = 10
_MOST_REPOSITORIES = 5
# The sandbox chose this text. Only what can be neither a pattern nor YAML goes into a line.
_PLAIN_PATH = re.compile(r"[A-Za-z0-9/._~@%+=:-]{1,100}")
_PLAIN_HOST = r"[a-z0-9._-]+\.[a-z]{2,}"  # YAML reads `no`, `null` and `1.5` as other things.
_PLAIN_REPOSITORY = re.compile(r"(/[A-Za-z0-9_~][A-Za-z0-9._~-]{0,99}){1,10}")
_PLAIN_METHOD = re.compile(r"[A-Z][A-Z-]{0,19}")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


@dataclass(slots=True)
class _Denied:
    first: Request
    rule: str | None
    address: str | None
    detail: str
    count: int = 0
    methods: dict[str, None] = field(default_factory=dict)
    paths: dict[str, None] = field(default_factory=dict)
    websocket: bool = False
    repositories: dict[str, bool] = field(default_factory=dict)
    """For each, whether a push was tried."""

    def add(self, request: Request) -> None:
        self.count += 1
        if git := route(request):
            name = git.repository
            has_room = name in self.repositories or len(self.repositories) < _MOST_REPOSITORIES
            if has_room and _PLAIN_REPOSITORY.fullmatch(name):
                pushes = git.call not in (Call.READ, Call.LFS_BATCH)
                self.repositories[name] = pushes or self.repositories.get(name, False)
            return
        # npm, for one, opens tunnels that it never uses. They ask for no method and no path.
        method = request.method.upper()
        if method == "CONNECT" or not _PLAIN_METHOD.fullmatch(method):
            return
        self.websocket |= request.websocket
        if len(self.methods) < _MOST_METHODS:
            self.methods[method] = None
        if len(self.paths) <= _MOST_PATHS:
            self.paths[request.path] = None


class Summary:
    def __init__(self) -> None:
        self.allowed = 0
        self.denied = 0
        self.let_through = 0
        self._by_host: dict[tuple[str, Reason], _Denied] = {}

    def finished(
        self, request_id: str, request: Request, decision: Decision, outcome: Outcome | None
    ) -> None:
        if decision.quiet:
            return
        allowed, reason = verdict(decision, outcome)
        if allowed:
            self.allowed += 1
            return
        self.denied += 1
        self.let_through += not decision.enforced and reason is decision.reason
        key = (_host_entry(request), reason)
        if key not in self._by_host and len(self._by_host) < _MOST_KEPT:
            detail = outcome.denial.detail if outcome and outcome.denial else decision.detail
            self._by_host[key] = _Denied(
                request, decision.rule, outcome.address if outcome else None, detail
            )
        if denied := self._by_host.get(key):
            denied.add(request)

    def lines(self, policy: Policy) -> list[str]:
        lines = [f"gateway: {self.allowed} allowed, {self.denied} denied"]
        if self.let_through:
            lines[0] += f", of which report mode let {self.let_through} through"
        ranked = sorted(self._by_host.items(), key=lambda entry: -entry[1].count)
        for (host, reason), denied in ranked[:_MOST_SHOWN]:
            lines.append(f"  {host or '(no host)'}: {denied.count} denied, {reason}")
            lines += [f"    {line}" for line in _advice(host, reason, denied, policy)]
        if len(ranked) > _MOST_SHOWN:
            lines.append("  For the other hosts: gateway audit query --decision deny")
        return lines


def _host_entry(request: Request) -> str:
    """As `hosts` would have it. A CONNECT with no request in it carried something else."""
    scheme, port = request.scheme, request.port
    if not request.host:
        return ""
    if request.method in ("CONNECT", "") and scheme != "tls" and port not in (80, 443):
        scheme = "tcp"
    authority = join_authority(request.host, None if port == DEFAULT_PORTS.get(scheme) else port)
    return authority if scheme == "https" else f"{scheme}://{authority}"


def _advice(host: str, reason: Reason, denied: _Denied, policy: Policy) -> list[str]:
    if reason is Reason.DENIED_BY_RULE:
        return [f"to allow it, change the rule {denied.rule}"]
    if reason is Reason.ADDRESS_NOT_PUBLIC and denied.address and "itself" not in denied.detail:
        address = json.dumps(denied.address)
        rule = f"the rule {denied.rule}" if denied.rule else "a rule for this host"
        return [f"to allow it, add to {rule}: private: [{address}]"]
    if reason is not Reason.NO_MATCHING_RULE and not host.startswith("tcp://"):
        return [denied.detail]
    name = host if re.fullmatch(_PLAIN_HOST, host) else json.dumps(host)
    return [
        f"to allow it, add under `allow`: - {{{', '.join([f'hosts: [{name}]', *keys])}}}"
        + (f"  # {note}" if note else "")
        for keys, note in _rules(host, denied, policy)
    ] or ["no rule to suggest: the client sent no request, or only unusual ones"]


def _rules(host: str, denied: _Denied, policy: Policy) -> Iterator[tuple[list[str], str]]:
    """The keys of each, and a note wherever it allows more than was asked."""
    if host.startswith(("tcp://", "tls://")):
        yield [], "a raw tunnel: anything passes, uninspected"
        return
    for repository, pushes in denied.repositories.items():
        repos = f"repos: [{json.dumps(repository[1:])}]"
        if pushes:  # git is refused before it names a ref.
            yield [f'git: {{{repos}, push: ["refs/heads/BRANCH"]}}'], "fill in BRANCH; also fetches"
        else:
            yield [f"git: {{{repos}}}"], ""
    if not denied.methods:
        return
    methods = (each if each in _METHODS else json.dumps(each) for each in denied.methods)
    keys, note = [f"methods: [{', '.join(methods)}]"], "on every path"
    # Where a rule has narrowed the host already, the new one should be narrow too.
    narrow = policy.mentions(denied.first.host, denied.first.port)
    paths = list(denied.paths)
    if narrow and len(paths) <= _MOST_PATHS and all(map(_PLAIN_PATH.fullmatch, paths)):
        keys.append(f"paths: {json.dumps(paths)}")
        note = "each method on each path" if min(len(paths), len(denied.methods)) > 1 else ""
    if denied.websocket:
        keys.append("websocket: true")
    yield keys, note
