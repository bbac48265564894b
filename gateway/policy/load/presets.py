"""Where the policies that ship with the gateway are found."""

from functools import cache
from pathlib import Path

from gateway.policy.load.errors import quoted, suggestion

_PACKAGE = Path(__file__).parents[2]


def path_of(name: str) -> Path:
    """Raises ValueError if there is no such preset."""
    found = _all()
    if name not in found:
        raise ValueError(f"there is no preset {quoted(name)}: {_hint(name, list(found))}")
    return found[name]


def name_of(path: Path) -> str | None:
    """The preset that this file is, whether it was included or given as the policy."""
    return path.stem if path.parent == _directory() else None


def check_prefix(include: str) -> None:
    """Raises ValueError for a preset's name that lacks its `preset:`."""
    if set(include).isdisjoint("./:") and include in _all():
        raise ValueError(f'write "preset:{include}" for the preset, or ./{include} for a file')


@cache
def _directory() -> Path:
    installed = _PACKAGE / "presets"
    return installed if installed.is_dir() else _PACKAGE.parent / "policies" / "presets"


def _all() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_directory().glob("*.yaml"))}


def _hint(name: str, names: list[str]) -> str:
    """Of one service's presets, the nearest in spelling is seldom the nearest in meaning."""
    service = name.lower().partition("-")[0]
    family = [quoted(each) for each in names if each.partition("-")[0] == service]
    return f"did you mean {' or '.join(family)}?" if family else suggestion(name, names)
