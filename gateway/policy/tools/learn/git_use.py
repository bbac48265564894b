"""What audit rows show of a sandbox's git fetches and pushes."""

import re

from gateway.policy.tools.recorded_request import Past
from gateway.policy.tools.sample_request import PUSH_PATH

# Only names that mean themselves in a `git` condition, and that its routes take.
_PATH = re.compile(
    r"/((?:\w[\w.-]*(?<!\.git)/)*\w[\w.-]*?(?<!\.git))(?:\.git)?"
    r"/(info/refs|git-upload-pack|git-receive-pack)",
    re.ASCII | re.IGNORECASE,
)
_CALLS = {
    "info/refs": ("GET", ["service"]),
    "git-upload-pack": ("POST", []),
    "git-receive-pack": ("POST", []),
}
_REF = re.compile(r"refs/[\w./+@=-]+", re.ASCII)
_LONGEST_PATH = 512
_SIBLINGS = 3
_PER_REF = 100


def repository_of(past: Past) -> str | None:
    request = past.request
    found = _PATH.fullmatch(request.path) if len(request.path) <= _LONGEST_PATH else None
    if not found or request.websocket:
        return None
    if request.path[found.end(1) : found.start(2)] not in ("/", ".git/"):
        return None
    return found[1] if _CALLS.get(found[2]) == (request.method, past.row["query_keys"]) else None


def has_odd_refs(past: Past) -> bool:
    if "refs" not in past.details:
        return False
    return past.updates is None or not all(_REF.fullmatch(each.ref) for each in past.updates)


class Pushes:
    def __init__(self) -> None:
        self.deletes = False
        self.unread = False
        """Whether there was a push whose refs are not known."""
        self._names: dict[str, set[str]] = {}

    def add(self, past: Past) -> int:
        """Returns roughly how many more characters it now holds."""
        if not past.request.path.endswith(PUSH_PATH) or past.is_probe:
            return 0
        self.unread |= past.updates is None
        grown = 0
        for update in past.updates or ():
            self.deletes |= update.deletes
            parent, _, name = update.ref.rpartition("/")
            names = self._names.setdefault(parent, set())
            if "*" not in names and name not in names:
                names.add(name)
                grown += _PER_REF + len(update.ref)
                # Never `refs/heads/*`, which has the main branch in it.
                if len(names) > _SIBLINGS and parent.count("/") > 1:
                    self._names[parent] = {"*"}
        return grown

    def patterns(self) -> list[str]:
        return sorted(f"{parent}/{name}" for parent, names in self._names.items() for name in names)
