"""The policies of a directory, by name, kept up to date with their files."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gateway.core.closed_files import expect_files_in
from gateway.core.logs import event
from gateway.core.values import Limits
from gateway.core.watcher import Watcher, follow
from gateway.grants.records import Record
from gateway.policy.eval.policy import Policy
from gateway.policy.load import signing
from gateway.policy.load.errors import PolicyError, Problem, quoted, suggestion
from gateway.policy.load.guardrails import Guardrails
from gateway.policy.load.loader import load_guardrails, load_template
from gateway.policy.load.template import Template
from gateway.policy.load.watcher import problems_of, watcher_of

_SETTLING_AT_ONCE = 128
_ACTOR = "file"

_log = logging.getLogger(__name__)

type _Found = Template | Guardrails | Exception | None
"""What became of a file. None if it has gone."""


class UnknownPolicy(LookupError):
    pass


class PolicyDirectory:
    """Raises PolicyError if the guardrails do not load at first, or there is no directory.

    A broken policy affects only its own grants. `vet` may refuse a bound policy, by raising
    PolicyError.
    """

    def __init__(
        self,
        directory: Path,
        guardrails: Path | None,
        trust_keys: Sequence[Path],
        limits: Limits,
        *,
        vet: Callable[[Policy], None] | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self.limits = limits
        self.version = 0
        """Goes up whenever `bind` may give something else."""
        self.loaded = self.rejected = 0
        self._directory = directory
        self._guardrails_path = guardrails
        self._vet = vet
        self._sleep = sleep
        self._keys = [key for path in trust_keys for key in signing.read_public_keys(path)]
        self._watchers: dict[Path, Watcher[Any]] = {}
        self._missing: set[Path] = set()
        self._broken: set[Path] = set()
        self._in_force: dict[Path, Template] = {}
        self._named: dict[str, Path] = {}
        self._clashing: dict[Path, Template] = {}
        self.guardrails: Guardrails | None = None
        if guardrails is not None:
            self._watchers[guardrails] = self._watcher(guardrails, load_guardrails)
            self.guardrails = self._watchers[guardrails].load()
        self._broken_at_start: dict[Path, Exception] = {}
        expect_files_in(directory)
        for path in self._list():
            watcher = self._watchers[path] = self._watcher(path, load_template)
            try:
                self._clashing[path] = watcher.load(0)
            except Exception as error:  # Not even a bug in loading one file stops the others.
                self._broken_at_start[path] = error
        self._broken.update(self._broken_at_start)
        self._give_names()
        self._broken_at_start |= {path: self._clash(path) for path in self._clashing}
        self._broken.update(self._clashing)

    @property
    def in_sync(self) -> bool:
        return not self._broken

    def names(self) -> list[str]:
        return sorted(self._named)

    def template(self, name: str) -> Template:
        """Raises UnknownPolicy."""
        if name not in self._named:
            if self._namesakes(name, list(self._clashing)):
                raise UnknownPolicy(
                    f"the file of the policy {quoted(name)} does not load: "
                    "policy_rejected in the gateway's log says why"
                )
            # Not a list of them all: the asker may be one tenant among many.
            hint = suggestion(name, self._named)
            hint = hint if hint.endswith("?") else "add its file to the --policies directory"
            raise UnknownPolicy(f"there is no policy {quoted(name)}: {hint}")
        return self._in_force[self._named[name]]

    def version_of(self, name: str) -> object:
        """Stays equal for as long as `bind` gives the same for this name."""
        path = self._named.get(name)
        return path and (self._in_force[path], self.guardrails)

    def credential_names(self) -> set[str]:
        files = (each for template in self._in_force.values() for each in template.included_files)
        return {name for each in files for name in each.file.spec.credentials or ()}

    def bind(self, name: str, params: Mapping[str, str], tenant: str) -> Policy:
        """Raises UnknownPolicy or PolicyError."""
        template = self.template(name)
        template.check_tenant(tenant)
        policy = template.bind(params, tenant, self.guardrails)
        if self._vet is not None:
            self._vet(policy)
        return policy

    def record_loaded(self, record: Record) -> None:
        """Records what is in force at the start, and what is not."""
        for each in (self.guardrails, *self._in_force.values()):
            if each is not None:
                record("policy_loaded", actor=_ACTOR, **_fields(each))
        for path, error in sorted(self._broken_at_start.items()):
            self._report(path, error, record)

    async def watch(
        self, record: Record, on_loaded: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Until cancelled."""

        async def apply(found: Mapping[Path, _Found]) -> None:
            if self.apply(found, record) and on_loaded is not None:
                await on_loaded()

        await follow(self.look, apply)

    def look(self) -> dict[Path, _Found]:
        """What has changed on disk. Blocks while files settle, and puts nothing in force."""
        found: dict[Path, _Found] = {}
        try:
            listed = set(self._list())
        except PolicyError as error:
            # A directory that has gone has no policies. One that cannot be read keeps them.
            listed = set(self._watchers) if os.path.lexists(self._directory) else set()
            if self._directory not in self._broken:
                found[self._directory] = error
        else:
            if self._directory in self._broken:
                found[self._directory] = None
        missing = self._watchers.keys() - listed - {self._guardrails_path}
        # Twice in a row, since some editors move a file away before they write the new one.
        for path in missing & self._missing:
            del self._watchers[path]
            found[path] = None
        self._missing = missing
        for path in listed - self._watchers.keys():
            self._watchers[path] = self._watcher(path, load_template)
        changed = [p for p, each in self._watchers.items() if p not in missing and each.differs()]
        if changed:  # Side by side, since each waits for its writer to finish.
            with ThreadPoolExecutor(_SETTLING_AT_ONCE, "policy") as threads:
                polls = threads.map(lambda path: self._watchers[path].poll(), changed)
                results = zip(changed, polls, strict=True)
                found |= {path: result for path, result in results if result is not None}
        return found

    def apply(self, found: Mapping[Path, _Found], record: Record) -> bool:
        """Puts in force what `look` has found. Whether that changes anything."""
        before = self.version
        for path, result in sorted(found.items()):
            self._clashing.pop(path, None)
            if isinstance(result, Exception):
                self._reject(path, result, record)
            elif isinstance(result, Guardrails):
                self.guardrails = result
                self._accept(path, result, record)
            elif result is not None:
                self._clashing[path] = result
            else:
                self._broken.discard(path)
                if (old := self._in_force.pop(path, None)) is not None:
                    del self._named[old.name]
                    self.version += 1
                    record("policy_removed", actor=_ACTOR, **_fields(old))
                    event(logging.WARNING, "policy_removed", **_fields(old))
        for path in self._give_names():
            self._accept(path, self._in_force[path], record)
        for path in sorted(self._clashing.keys() & found.keys()):
            self._reject(path, self._clash(path), record)
        return self.version != before

    def _list(self) -> list[Path]:
        """Hidden names are editors' files, or the inner folders of a mounted ConfigMap."""
        try:
            guardrails = self._guardrails_path and os.path.realpath(self._guardrails_path)
            return sorted(
                path
                for path in self._directory.iterdir()
                if path.suffix.lower() in (".yaml", ".yml")
                and not path.name.startswith(".")
                and path.is_file()
                and not (guardrails and os.path.realpath(path) == guardrails)
            )
        except OSError as error:
            message = f"cannot list the policies: {error.strerror}. Give a directory of YAML files"
            raise PolicyError([Problem(str(self._directory), 1, 1, message)]) from None

    def _watcher(self, path: Path, load: Callable[..., Template | Guardrails]) -> Watcher[Any]:
        return watcher_of(path, load, self.limits, self._keys, self._sleep)

    def _give_names(self) -> list[Path]:
        """Puts in force each waiting file that may have its name, and returns them."""
        wanted = defaultdict(list)
        for path, template in sorted(self._clashing.items()):
            wanted[template.name].append(path)
        taken = list(filter(None, (self._owner(name, paths) for name, paths in wanted.items())))
        for path in taken:
            self._take(path, self._clashing.pop(path))
        # A file that is taken may free the name that another one waits for.
        return taken and taken + self._give_names()

    def _owner(self, name: str, paths: list[Path]) -> Path | None:
        """A name stays with its file. Of rivals for a free one, only its namesake may have it."""
        if name in self._named:
            paths = [path for path in paths if path == self._named[name]]
        elif namesakes := self._namesakes(name, paths):
            paths = [path for path in paths if path in namesakes]
        return paths[0] if len(paths) == 1 else None

    def _namesakes(self, name: str, paths: list[Path]) -> list[Path]:
        """Broken ones too, or a typo would hand a policy's grants to another file."""
        unread = (
            path
            for path in self._broken - {self._guardrails_path, self._directory}
            if path not in self._clashing and path not in self._in_force
        )
        return [path for path in (*paths, *unread) if path.stem == name]

    def _clash(self, path: Path) -> PolicyError:
        name = self._clashing[path].name
        rivals = [other for other, each in self._clashing.items() if each.name == name]
        others = [self._named.get(name), *self._namesakes(name, rivals), *rivals]
        other = next(each for each in others if each and each != path)
        message = f"{other.name} already has the name {quoted(name)}: give this one another"
        return PolicyError([Problem(str(path), 1, 1, message)])

    def _take(self, path: Path, template: Template) -> None:
        if (old := self._in_force.get(path)) is not None:
            del self._named[old.name]
        self._in_force[path], self._named[template.name] = template, path

    def _accept(self, path: Path, loaded: Template | Guardrails, record: Record) -> None:
        self._broken.discard(path)
        self.version += 1
        self.loaded += 1
        record("policy_loaded", actor=_ACTOR, **_fields(loaded))
        event(logging.INFO, "policy_loaded", **_fields(loaded))

    def _reject(self, path: Path, error: Exception, record: Record) -> None:
        self._broken.add(path)
        self.rejected += 1
        self._report(path, error, record)

    def _report(self, path: Path, error: Exception, record: Record) -> None:
        bug = None if isinstance(error, PolicyError) else error
        good = self.guardrails if path == self._guardrails_path else self._in_force.get(path)
        fields: dict[str, object] = {"policy": path.stem, "policy_digest": None}
        fields |= _fields(good) if good else {}
        fields["problems"] = problems_of(error)
        record("policy_rejected", actor=_ACTOR, **fields)
        fields["detail"] = "The last good policy stays in force." if good else "It is not in force."
        _log.error("policy_rejected", extra={"fields": fields}, exc_info=bug)


def _fields(loaded: Template | Guardrails) -> dict[str, object]:
    return {"policy": loaded.name, "policy_digest": loaded.digest}
