"""Where a project's policy is kept: outside the project, which may be hostile."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from gateway.sandbox.local.errors import SandboxError


def working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise SandboxError(f"cannot use the working directory: {error.strerror}.") from None


def xdg_directory(environ: Mapping[str, str], variable: str, default: str) -> Path:
    """The gateway's own, under an XDG base directory. `default` starts at the home."""
    base = Path(environ.get(variable, ""))
    if not base.is_absolute():  # The XDG specification has a relative value ignored.
        home = environ.get("HOME") or os.path.expanduser("~")
        base = Path("/", home, default)  # Never relative, which would be inside the project.
    return base / "sandbox-gateway"


def policy_path(directory: Path, environ: Mapping[str, str]) -> Path:
    """The file that `gateway init` writes for exactly this directory. It may not exist."""
    project = Path(os.path.realpath(directory))
    label = "-".join(re.findall(r"[a-z0-9]+", project.name.lower()))[:24].strip("-") or "project"
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:24]
    return (
        xdg_directory(environ, "XDG_CONFIG_HOME", ".config") / "projects" / f"{label}-{digest}.yaml"
    )


def directory_with_policy_above(directory: Path, environ: Mapping[str, str]) -> Path | None:
    found = (each for each in directory.parents if os.path.lexists(policy_path(each, environ)))
    return next(found, None)
