"""S3's headers that reach past a request's path: to another object, or to another account."""

from gateway.policy.eval.conditions import HeaderField, QueryKey
from gateway.policy.eval.rules import AllowRule
from gateway.policy.eval.views import RequestViews

_NAMES = (
    "x-amz-copy-source",
    "x-amz-rename-source",
    "x-amz-acl",
    *(f"x-amz-grant-{what}" for what in ("read", "write", "read-acp", "write-acp", "full-control")),
)


def unnamed_s3_header(rule: AllowRule, asked: RequestViews, sent: RequestViews) -> str | None:
    """The denial's text, if the sandbox sends one that the rule does not name in that place."""
    try:
        places = (
            ("headers", asked.headers, sent.headers, HeaderField),
            ("query", asked.query, sent.query, QueryKey),
        )
    except ValueError as error:
        return f"The query may hold one of S3's copy or ACL keys. This cannot be told: {error}."
    for place, before, after, kind in places:
        named = {each.key for each in rule.conditions if isinstance(each, kind)}
        for key in sorted(after.keys() - named):
            # What `narrow` has put there is the policy's own.
            if _reaches_further(key) and not set(after[key]).isdisjoint(before.get(key, ())):
                return (
                    f"With an AWS credential, {key if key in _NAMES else 'x-amz-grant-*'} passes "
                    f"only if the first rule that matches names it under `{place}`, and "
                    f"{rule.name} does not. Leave it out, or ask the policy's owner to allow it."
                )
    return None


def _reaches_further(key: str) -> bool:
    return key in _NAMES or key.startswith("x-amz-grant-")
