"""The user's name and address for git, without which a commit in an empty home fails."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress

_ASK = ("config", "--global", "--includes", "--null", "--get-regexp", r"^user\.(name|email)$")
_TIMEOUT = 5.0
# A repository's config is read-only, so a new branch gets no upstream for `git push` to go by.
_PUSH = b"[push]\n\tdefault = current\n"


def git_identity(environ: Mapping[str, str]) -> bytes:
    """A `.gitconfig`. The rest of the user's own may hold tokens."""
    # The system's git: one on the user's PATH may lie where a sandbox can write.
    git = shutil.which("git", path=os.defpath)
    passed = {name: environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in environ}
    printed = b""
    if git is not None:
        with suppress(OSError, subprocess.TimeoutExpired):
            printed = subprocess.run(
                [git, *_ASK],
                env=passed,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
            ).stdout
    lines = [_PUSH]
    for setting in printed.split(b"\0")[:-1]:
        key, _, value = setting.partition(b"\n")
        value = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        lines.append(b'[user]\n\t%s = "%s"\n' % (key.removeprefix(b"user."), value))
    return b"".join(lines)
