"""Loads files again when they change.

Changes are found by polling each path's content. That sees a swapped link, such as Kubernetes'
`..data`, and works on network file systems. No file is loaded while a writer has it open, and a
change must stay the same for a moment, for writers that close and append.
"""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gateway.core.closed_files import WRITER_TIMEOUT, StillOpen, catch_up, read

_POLL_INTERVAL = 0.4
_SETTLE = 0.3
_SETTLE_IF_CUT_SHORT = 1.0
_LARGEST = 1024 * 1024

type ReadFile = Callable[[Path], bytes]
"""Raises OSError."""
type _Content = bytes | tuple[int | None, str | None]
"""A file's bytes, or the number and text of the error."""
type _Files = dict[Path, _Content]


class Watcher[T]:
    """Follows every file that `build` reads with the function that it is given.

    A file is read once for each build, so the bytes that are verified are those that are loaded.
    Of a file longer than `largest`, one byte more than that is read.
    """

    def __init__(
        self,
        build: Callable[[ReadFile], T],
        largest: int = _LARGEST,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._build = build
        self._largest = largest
        self._sleep = sleep
        self._pipes: _Files = {}
        self._seen: _Files | None = None
        self._good: _Files = {}

    def load(self, timeout: float = WRITER_TIMEOUT) -> T:
        """At the start. Raises what `build` raises."""
        self._seen = self._good = {}
        return self._load(self._seen, timeout)

    def differs(self) -> bool:
        return self._seen is None or not self._are(self._seen)

    def poll(self) -> T | Exception | None:
        """None if nothing has changed. Each broken version gives its error once.

        Blocks for up to a second, plus the loading.
        """
        if not self.differs():
            return None
        used: _Files = {}
        result: T | Exception
        try:
            result = self._load(used, 0)
        except Exception as error:  # Watching must outlive a bug in loading one version.
            result = error
        cut_short = any(_is_start_of(self._good.get(path), new) for path, new in used.items())
        written = list(map(_last_written, used))
        self._sleep(_SETTLE_IF_CUT_SHORT if cut_short else _SETTLE)
        unchanged = all(self._read(path) == content for path, content in used.items())
        if not unchanged or written != list(map(_last_written, used)):
            return None
        self._seen = used
        if not isinstance(result, Exception):
            self._good = used
        return result

    def _load(self, used: _Files, timeout: float) -> T:
        def once(path: Path) -> bytes:
            if path not in used:
                used[path] = self._read(path, timeout)
            if not isinstance(content := used[path], bytes):
                raise OSError(*content, str(path))
            return content

        return self._build(once)

    def _are(self, files: _Files) -> bool:
        return all(self._read(path, known=content) == content for path, content in files.items())

    def _read(self, path: Path, timeout: float = 0, known: object = None) -> _Content:
        if path in self._pipes:
            return self._pipes[path]
        try:
            content = read(path, self._largest + 1, timeout=timeout, known=known)
        except OSError as error:
            return error.errno, error.strerror
        if path.is_fifo() or path.is_char_device():
            self._pipes[path] = content
        return content


def watcher_by_paths[T](paths: Sequence[Path], load: Callable[[], T]) -> Watcher[T]:
    """For a `load` that opens the files itself, as OpenSSL does. It says why it cannot."""

    def build(read_file: ReadFile) -> T:
        for path in paths:
            try:
                if not path.is_fifo():  # It can be read only once.
                    read_file(path)
            except OSError as error:
                if error.errno == errno.ETXTBSY:
                    raise StillOpen(path) from None
        return load()

    return Watcher(build)


async def follow[T](
    poll: Callable[[], T | None], apply: Callable[[T], Awaitable[None] | None]
) -> None:
    """Gives `apply` whatever `poll` finds, until cancelled."""
    # A thread of its own: a sandbox can fill the loop's shared ones with slow lookups.
    thread = ThreadPoolExecutor(1, "watching")
    try:
        while True:
            await asyncio.sleep(_POLL_INTERVAL)
            thread.submit(catch_up)
            found = await asyncio.wrap_future(thread.submit(poll))
            if found is not None and (rest := apply(found)) is not None:
                await rest
    finally:
        thread.shutdown(wait=False)


def _is_start_of(old: _Content | None, new: _Content) -> bool:
    return isinstance(old, bytes) and isinstance(new, bytes) and new != old and old.startswith(new)


def _last_written(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
