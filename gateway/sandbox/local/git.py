"""The files of a git repository that make git run programs, which it will later do outside."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

# core.hooksPath, and the `path` of include and includeIf.
_PATH_SETTING = re.compile(
    r'^(?:\s*\[[^\]\n]*\])?\s*(hookspath|path)\s*=\s*(?:"([^"\n]+)"|([^#;\n]*[^#;\s]))',
    re.IGNORECASE | re.MULTILINE,
)
_LARGEST_CONFIG = 1024 * 1024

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
