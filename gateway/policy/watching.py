"""Notices that any file of a policy has changed, and loads it once its writer has finished."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from gateway.model import Limits
from gateway.policy import signing
from gateway.policy.includes import Read
from gateway.policy.loading import load_guardrails, load_template, read
from gateway.policy.policy import Policy
from gateway.policy.problems import PolicyError, Problem
from gateway.policy.source import PolicySource

_SETTLE = 0.3
_SETTLE_IF_CUT_SHORT = 1.0

type _Content = bytes | tuple[Problem, ...]
type _Files = dict[Path, _Content]


class _Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str: ...


class Signed(Protocol):
    """Loads a file, and checks its signature if there are keys to trust."""

    def __call__[N: _Named](self, load: Callable[[Path, Limits, Read], N], path: Path) -> N: ...


class FileWatcher[T]:
    """Follows every file that `build` reads, starting from `path`.

    It goes by the content found under each path as given, so a swapped link counts as a change,
    and so does one that keeps a file's size and time.
    """

    def __init__(
        self,
        path: Path,
        build: Callable[[Signed], T],
        keys: signing.PublicKeys,
        limits: Limits,
        sleep: Callable[[float], object],
    ) -> None:
        self._build = build
        self._keys = keys
        self._limits = limits
        self._sleep = sleep
        self._pipes: _Files = {}
        self._seen: _Files = {path: ()}
        self._good: _Files = {}

    def load(self) -> T:
        """At the start, with no waiting. Raises PolicyError."""
        self._seen = self._good = {}
        return self._load({}, self._seen)

    def differs(self) -> bool:
        return any(self._read(path) != content for path, content in self._seen.items())

    def poll(self) -> T | None:
        """What is built anew, if a file has changed. Blocks for up to a second, plus the loading.

        Raises PolicyError once for each broken version.
        """
        now = {path: self._read(path) for path in self._seen}
        if now == self._seen or not self._is_settled(now):
            return None
        used: _Files = {}
        result: T | PolicyError
        try:
            result = self._load(now, used)
        except PolicyError as error:
            result = error
        if used.keys() - now.keys() and not self._is_settled(used):  # It has a new include.
            return None
        self._seen = used
        if isinstance(result, PolicyError):
            raise result
        self._good = used
        return result

    def _is_settled(self, files: _Files) -> bool:
        # The first half of a policy is often a valid one that lacks the deny rules.
        cut_short = any(_is_start_of(self._good.get(path), new) for path, new in files.items())
        written = list(map(_last_written, files))
        self._sleep(_SETTLE_IF_CUT_SHORT if cut_short else _SETTLE)
        unchanged = all(self._read(path) == content for path, content in files.items())
        return unchanged and written == list(map(_last_written, files))

    def _load(self, known: _Files, used: _Files) -> T:
        """Each file is read once, so the bytes that are verified are the ones that are loaded."""

        def once(path: Path, _: Limits) -> bytes:
            if path not in used:
                used[path] = known[path] if path in known else self._read(path)
            if not isinstance(content := used[path], bytes):
                raise PolicyError(content)
            return content

        def signed[N: _Named](load: Callable[[Path, Limits, Read], N], path: Path) -> N:
            loaded = load(path, self._limits, once)
            if self._keys:
                try:
                    signature = once(signing.signature_path(path), self._limits)
                except PolicyError:
                    signature = b""
                signing.verify(loaded.name, loaded.digest, path, signature, self._keys)
            return loaded

        return self._build(signed)

    def _read(self, path: Path) -> _Content:
        if path in self._pipes:
            return self._pipes[path]
        try:
            content = read(path, self._limits)
        except PolicyError as error:
            return error.problems
        if path.is_fifo() or path.is_char_device():
            self._pipes[path] = content
        return content


class PolicyWatcher:
    """One sandbox's policy. Raises PolicyError if it does not load at first."""

    def __init__(
        self, source: PolicySource, limits: Limits, *, sleep: Callable[[float], object] = time.sleep
    ) -> None:
        def build(signed: Signed) -> Policy:
            template = signed(partial(load_template, selection=source.selection), source.path)
            guardrails = signed(load_guardrails, source.guardrails) if source.guardrails else None
            return template.bind(source.params, source.tenant, guardrails)

        keys = [key for path in source.trust_keys for key in signing.read_public_keys(path)]
        self._files = FileWatcher(source.path, build, keys, limits, sleep)
        self.policy = self._files.load()

    def poll(self) -> Policy | None:
        """As `FileWatcher.poll`. After an error `policy` stays the last good one."""
        policy = self._files.poll()
        self.policy = policy or self.policy
        return policy


def _is_start_of(old: _Content | None, new: _Content) -> bool:
    return isinstance(old, bytes) and isinstance(new, bytes) and new != old and old.startswith(new)


def _last_written(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
