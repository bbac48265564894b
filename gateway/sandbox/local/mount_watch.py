"""Notices when a hidden or protected path is no longer the file that was mounted over.

Linux drops a mount when its mount point is removed or replaced from outside, as an editor does
when it saves by renaming. The sandbox then sees the new file like any other.
"""

import os
from contextlib import suppress
from pathlib import Path

from gateway.sandbox.local.git import REDIRECT


class MountWatch:
    def __init__(self, path: Path, *, warning: str, fatal: bool) -> None:
        self.warning = warning
        self.fatal = fatal
        self.path = path
        # Held open, so that no new file can be given the same inode number.
        with suppress(OSError):
            self._held = os.open(path, os.O_PATH)
        self._was = self._identity()

    def is_broken(self) -> bool:
        if self._identity() == self._was:
            return False
        if self.path.name == REDIRECT and self._was is None:
            with suppress(OSError):
                self.path.unlink()
        return True

    def _identity(self) -> tuple[int, int] | None:
        for follow in (True, False):
            with suppress(OSError):
                status = self.path.stat(follow_symlinks=follow)
                return status.st_dev, status.st_ino
        return None
