"""git in the sandbox: the files that make it run programs outside, and the user's identity."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# core.hooksPath, and the `path` of include and includeIf.
_PATH_SETTING = re.compile(
    r'^(?:\s*\[[^\]\n]*\])?\s*(hookspath|path)\s*=\s*(?:"([^"\n]+)"|([^#;\n]*[^#;\s]))',
    re.IGNORECASE | re.MULTILINE,
)
_LARGEST_CONFIG = 1024 * 1024
_ASK = ("config", "--global", "--includes", "--null", "--get-regexp", r"^user\.(name|email)$")
_TIMEOUT = 5.0
# A repository's config is read-only, so a new branch gets no upstream for `git push` to go by.
_PUSH = b"[push]\n\tdefault = current\n"

REDIRECT = "commondir"
"""A file of this name makes git take its configuration and hooks from another directory."""


def is_git_directory(path: Path) -> bool:
    return os.path.isfile(path / "HEAD") and (
        os.path.isdir(path / "objects") or os.path.isfile(path / REDIRECT)
    )


def control_files(entry: Path, is_writable: Callable[[Path], bool]) -> Iterator[Path]:
    """For a `.git` directory or file. Some of them may not exist."""
    work_tree, waiting, seen = entry.parent, [entry], set()
    if not is_git_directory(entry):
        yield entry
        pointer = _text(entry).partition("gitdir:")[2].strip()
        waiting = [work_tree / pointer] if pointer else []
    while waiting:
        # An earlier run may have left links here that go round in a circle, or lead outside.
        git = Path(os.path.realpath(waiting.pop()))
        if git not in seen and is_writable(git) and _has_settings(git):
            seen.add(git)
            yield from _own_files(git, work_tree)
            waiting += [*_git_directories(git / "modules"), *_git_directories(git / "worktrees")]


def _own_files(git: Path, work_tree: Path) -> Iterator[Path]:
    yield from (git / name for name in ("config", "config.worktree", REDIRECT))
    if os.path.isfile(git / "config"):
        with suppress(OSError):
            (git / "hooks").mkdir()  # Only what exists can be mounted read-only.
        yield git / "hooks"
        with suppress(OSError):
            yield from [hook for hook in (git / "hooks").iterdir() if hook.is_symlink()]
    for key, quoted, bare in _PATH_SETTING.findall(_text(git / "config")):
        yield (git if key.lower() == "path" else work_tree) / os.path.expanduser(quoted or bare)


def _has_settings(path: Path) -> bool:
    """By files that a sandbox cannot remove, so that one run cannot hide it from the next."""
    return os.path.isfile(path / "config") or os.path.isfile(path / REDIRECT)


def _git_directories(parent: Path) -> Iterator[Path]:
    """A submodule's name may have slashes in it."""
    for directory, children, _ in () if parent.is_symlink() else os.walk(parent):
        if _has_settings(Path(directory)):
            children[:] = [name for name in children if name not in ("objects", "refs", "logs")]
            yield Path(directory)


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return os.fsdecode(opened.read(_LARGEST_CONFIG)).replace("\0", "")
    return ""


def git_identity(environ: Mapping[str, str]) -> bytes:
    """A `.gitconfig` with the name and address, without which a commit in an empty home fails.

    The rest of the user's own may hold tokens.
    """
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
