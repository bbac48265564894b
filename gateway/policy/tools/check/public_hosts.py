"""Well-known hosts on which anyone can open an account, and so receive data or serve it.

The list is a reminder, not a defence: it can never be complete.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.policy.eval.hosts import HostIndex, HostPattern


@dataclass(frozen=True, slots=True)
class PublicHost:
    kind: str
    hosts: HostPattern
    """With a wildcard, each customer has a name of their own. Without one, they share the host."""
    depth: int
    """On a shared host, how many of a path's segments it takes to name one customer."""


# A number after a host is its depth, where that is not 1.
_KINDS = {
    "a code host": """
        github.com api.github.com=2 uploads.github.com=2 codeload.github.com
        raw.githubusercontent.com gitlab.com bitbucket.org api.bitbucket.org=3 codeberg.org
        gitea.com git.sr.ht dev.azure.com
    """,
    "a gist or paste site": """
        gist.github.com gist.githubusercontent.com pastebin.com paste.ee paste.rs dpaste.com
        dpaste.org hastebin.com rentry.co transfer.sh file.io 0x0.st catbox.moe
    """,
    "a request bin": """
        webhook.site **.webhook.site **.requestcatcher.com **.m.pipedream.net **.beeceptor.com
        **.oast.fun **.oastify.com postb.in ntfy.sh
    """,
    "an object store": """
        s3.amazonaws.com **.s3.amazonaws.com storage.googleapis.com **.storage.googleapis.com
        **.blob.core.windows.net **.r2.cloudflarestorage.com **.r2.dev **.digitaloceanspaces.com
        **.backblazeb2.com content.dropboxapi.com
    """,
    "a tunnel service": """
        **.ngrok.io **.ngrok.app **.ngrok.dev **.ngrok-free.app **.ngrok-free.dev
        **.trycloudflare.com **.loca.lt **.serveo.net **.lhr.life **.devtunnels.ms
    """,
    "a chat service's webhook host": """
        hooks.slack.com=2 discord.com=3 discordapp.com=3 api.telegram.org **.webhook.office.com
        chat.googleapis.com=3 hooks.zapier.com=3
    """,
    "a serverless or hosting domain": """
        **.amazonaws.com **.on.aws **.cloudfront.net **.workers.dev **.pages.dev **.vercel.app
        **.netlify.app **.herokuapp.com **.fly.dev **.onrender.com **.deno.dev **.run.app
        **.cloudfunctions.net **.appspot.com **.web.app **.firebaseio.com **.azurewebsites.net
        **.github.io **.gitlab.io **.replit.app **.supabase.co script.google.com=3
    """,
}
# Below these, a name is a region or a service and not yet a customer.
_SHARED_LABELS = frozenset({"s3", "execute-api", "lambda-url", "elb", "m", "free"})


def _services() -> Iterator[PublicHost]:
    for kind, entries in _KINDS.items():
        for entry in entries.split():
            host, _, depth = entry.partition("=")
            yield PublicHost(kind, HostPattern.parse(host), int(depth or 1))


_SERVICES = tuple(_services())
_SHARED = {each.hosts.name: each for each in _SERVICES if not each.hosts.wildcard}
_DOMAINS = HostIndex((each.hosts, each) for each in _SERVICES if each.hosts.wildcard)


def open_service(pattern: HostPattern) -> PublicHost | None:
    """A service on which this pattern reaches other people's accounts."""
    if not pattern.wildcard:
        return _SHARED.get(pattern.name) or _regional_store(pattern.name)
    for _, domain, service in _DOMAINS.near(pattern.example):
        below = pattern.name.removesuffix(domain.name).partition(".")[0]
        if not below or below in _SHARED_LABELS or _is_region(below):
            return service
    return next((each for each in _SERVICES if pattern.names(each.hosts.example)), None)


def _regional_store(host: str) -> PublicHost | None:
    """`s3.eu-west-1.amazonaws.com/BUCKET` is as shared as `s3.amazonaws.com/BUCKET`."""
    if host.startswith("s3.") and host.endswith((".amazonaws.com", ".backblazeb2.com")):
        return _SHARED["s3.amazonaws.com"]
    return None


def _is_region(label: str) -> bool:
    return label.count("-") >= 2 and label.rpartition("-")[2].isdigit()
