"""The registries that the user's pip, uv and npm use, and those that the project's files name."""

import json
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.core.text import decode_text
from gateway.sandbox.local.init.location import Location
from gateway.sandbox.local.init.tools import ToolError, Tools

_LARGEST_FILE = 1024 * 1024
_NPM_REGISTRY = re.compile(r"(?:(@[\w.~-]+):)?registry", re.ASCII)
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\??\}", re.ASCII)
_PIP_INDEX = re.compile(r"^\s*(?:--)?(extra[-_])?(?:index[-_]url|-i)[\s=:]+(\S+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class RegistryLogin:
    """That a registry has one, and never what it is."""

    scheme: str
    variable: str | None = None
    """The variable that the user's settings take it from."""


@dataclass(frozen=True, slots=True)
class PackageRegistry:
    tool: str
    location: Location | None
    """None if its address is not one that a preset takes."""
    is_default: bool
    scope: str | None = None
    login: RegistryLogin | None = None


def ask_pip(tools: Tools, pip: str) -> list[PackageRegistry]:
    listed = dict(re.findall(r"^(\S+?)='(.*)'$", tools.ask(pip, "config", "list"), re.MULTILINE))

    def setting(name: str) -> list[str]:
        values = (listed.get(f"{section}.{name}") for section in (":env:", "install", "global"))
        return next(filter(None, values), "").replace("\\n", " ").split()

    default = setting("index-url") or re.findall(
        r"--index-url <url>\s[^(]*\(default:?\s+([^\s)]+)", tools.ask(pip, "install", "--help")
    )
    if not default:
        raise ToolError("pip did not name its index")
    extra = setting("extra-index-url")
    return [_registry("pip", default[0], True), *(_registry("pip", url, False) for url in extra)]


def ask_uv(tools: Tools, uv: str) -> list[PackageRegistry]:
    compile_nothing = ("pip", "compile", "-", "--offline", "--no-cache", "--color=never")
    printed = tools.ask(uv, *compile_nothing, "--emit-index-url", "--python", sys.executable)
    if not (found := _PIP_INDEX.findall(printed)):
        raise ToolError("uv did not name its index")
    return [_registry("uv", url, not extra) for extra, url in found]


def ask_npm(tools: Tools, npm: str) -> list[PackageRegistry]:
    try:
        shown = json.loads(tools.ask(npm, "config", "list", "--json", "--no-update-notifier"))
    except ValueError:
        raise ToolError("npm did not list its settings") from None
    # npm leaves out logins, and any address that looks as if it held one. It does name its files.
    settings: dict[str, str] = {}
    for file in filter(None, map(shown.get, ("globalconfig", "userconfig"))):
        settings |= _npmrc(Path(file))
    for name, value in tools.environ.items():
        if name.lower().startswith("npm_config_") and value:
            key = name[len("npm_config_") :]
            settings[key if key.startswith("//") else key.lower()] = value
    settings |= {key: value for key, value in shown.items() if isinstance(value, str)}
    found = []
    for key, value in settings.items():
        if named := _NPM_REGISTRY.fullmatch(key):
            url = _VARIABLE.sub(lambda use: tools.environ.get(use[1], use[0]), value)
            found.append(_registry("npm", url, not named[1], named[1], _npm_login(url, settings)))
    if not any(registry.is_default for registry in found):
        raise ToolError("npm did not name its registry")
    return sorted(found, key=lambda registry: registry.scope or "")


def named_by(project: Path) -> Iterator[tuple[str, PackageRegistry]]:
    """Each with its file's name. The files are only read: no tool is run on them."""
    for key, url in _npmrc(project / ".npmrc").items():
        if named := _NPM_REGISTRY.fullmatch(key):
            yield ".npmrc", _registry("npm", url, not named[1], named[1])
    for name in ("pip.conf", ".venv/pip.conf", "requirements.txt"):
        for extra, url in _PIP_INDEX.findall(_text(project / name)):
            yield name, _registry("pip", url, not extra)
    for name, keys in (("uv.toml", ()), ("pyproject.toml", ("tool", "uv"))):
        with suppress(ValueError, RecursionError, AttributeError, TypeError, KeyError):
            table = tomllib.loads(_text(project / name))
            for key in keys:
                table = table[key]
            for url, is_default in _uv_indexes(table):
                yield name, _registry("uv", url, is_default)


def _uv_indexes(table: Any) -> Iterator[tuple[str, bool]]:
    for index in table.get("index", ()):
        yield index["url"], index.get("default") is True
    for section in (table, table.get("pip", {})):
        if "index-url" in section:
            yield section["index-url"], True
        yield from ((url, False) for url in section.get("extra-index-url", ()))


def _registry(
    tool: str,
    url: str,
    is_default: bool,
    scope: str | None = None,
    login: RegistryLogin | None = None,
) -> PackageRegistry:
    if login is None and re.match(r"\w+://[^/]*@", url):
        login = RegistryLogin("Basic")
    return PackageRegistry(tool, Location.parse(url), is_default, scope, login)


def _npm_login(url: str, settings: dict[str, str]) -> RegistryLogin | None:
    """npm takes the login of the longest path that the registry's address starts with."""
    place = url.partition(":")[2].rstrip("/")
    while place.strip("/"):
        for key, scheme in (("_authToken", "Bearer"), ("_auth", "Basic"), ("_password", "Basic")):
            if value := settings.get(f"{place}/:{key}") or settings.get(f"{place}:{key}"):
                used = _VARIABLE.fullmatch(value)
                return RegistryLogin(scheme, used[1] if used and key != "_password" else None)
        place = place.rpartition("/")[0]
    return None


def _npmrc(file: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in _text(file).splitlines())
    return {
        key.strip(): re.split(r"\s[;#]", value)[0].strip().strip("\"'") for key, _, value in lines
    }


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():  # Reading a pipe would never end.
            with file.open("rb") as opened:
                text = decode_text(opened.read(_LARGEST_FILE), "replace")
            return re.sub(r"[\r\n]\s*", "\n", text)
    return ""
