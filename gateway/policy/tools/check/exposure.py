"""Credentials and rules that reach further than they need to."""

from collections.abc import Iterator, Sequence

from gateway.policy.load.allowed_sources import minting_url
from gateway.policy.load.endpoints import host_of, is_in_the_clear
from gateway.policy.load.errors import quoted
from gateway.policy.load.included_files import Origin
from gateway.policy.load.schema import AllowSpec, CredentialSpec
from gateway.policy.tools.check.findings import Code, Finding
from gateway.policy.tools.check.public_hosts import PublicHost, open_service

# Where a site serves its API beside its pages: /api/v4/projects/NAME.
_API_DEPTH = 4


def unused_credentials(
    credentials: Sequence[Origin[CredentialSpec]], rules: Sequence[Origin[AllowSpec]]
) -> Iterator[Finding]:
    used = {rule.spec.credential for rule in rules}
    for credential in credentials:
        if (name := credential.name) not in used:
            message = (
                f"no rule names the credential {quoted(name)}, so it is never sent: "
                f"add `credential: {name}` to an allow rule, or take it out"
            )
            yield Finding.at(credential, Code.UNUSED_CREDENTIAL, message, at_key=True)


def wildcard_hosts(credential: Origin[CredentialSpec]) -> Iterator[Finding]:
    for index, host in enumerate(credential.spec.hosts):
        if host.wildcard:
            message = (
                f"the credential {quoted(credential.name)} may go to whoever holds a name that "
                f"fits {quoted(host)}: list its hosts by name"
            )
            yield Finding.at(credential, Code.WILDCARD_CREDENTIAL, message, "hosts", index)


def loose_sources(credential: Origin[CredentialSpec]) -> Iterator[Finding]:
    for at, source in credential.spec.source.within():
        for key in ("repositories", "permissions") if source.github_app else ():
            if getattr(source.github_app, key) is None:
                message = (
                    f"with no `{key}`, the token has all the {key} of the installation: "
                    "list those that the job needs"
                )
                yield Finding.at(
                    credential, Code.UNSCOPED_TOKEN, message, *at, "github_app", at_key=True
                )
        if (found := minting_url(source)) and is_in_the_clear(found[1]):
            keys, url = found
            message = f"secrets go to and from {quoted(host_of(url))} unencrypted: use https://"
            yield Finding.at(credential, Code.PLAIN_HTTP_SOURCE, message, *at, *keys)


def public_hosts(rule: Origin[AllowSpec]) -> Iterator[Finding]:
    for index, host in enumerate(rule.spec.hosts):
        if (service := open_service(host)) is None:
            continue
        if host.wildcard:
            what, fix = f"takes in {service.kind}", "list your own hosts by name"
        elif not _is_confined(rule.spec, service):
            what, fix = f"is {service.kind}", "confine the rule to your own account with `paths`"
            if host.is_tunnel:
                fix = "a raw tunnel cannot be confined, so use HTTPS with `paths` or `git`"
            elif rule.spec.git:
                fix = "list your own repositories in `git.repos`"
        else:
            continue
        message = f"{quoted(host)} {what}, where anyone can publish or receive data: {fix}"
        yield Finding.at(rule, Code.PUBLIC_HOST, message, "hosts", index)


def missing_paths(rule: Origin[AllowSpec]) -> Iterator[Finding]:
    for key in ("mcp", "graphql"):
        if getattr(rule.spec, key) and not rule.spec.paths:
            message = (
                f"`{key}` does not look at the path, so {rule.name} reaches every endpoint of "
                f"its hosts: add `paths`, such as /{key}"
            )
            yield Finding.at(rule, Code.MISSING_PATHS, message, key, at_key=True)


def _is_confined(rule: AllowSpec, service: PublicHost) -> bool:
    """An expression may confine a rule in ways that cannot be told, so it is believed."""
    if rule.when:
        return True
    if rule.git and rule.git.repos and all("*" not in r.split("/")[0] for r in rule.git.repos):
        return True
    return bool(rule.paths) and all(_names_one(p.text, service.depth) for p in rule.paths or ())


def _names_one(path: str, depth: int) -> bool:
    if depth == 1 and path.startswith("/api/"):
        depth = _API_DEPTH
    return not any("*" in segment for segment in path.split("/")[1 : depth + 1])
