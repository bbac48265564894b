"""Where a project's policy is kept: outside the project, which may be hostile."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path


def policy_path(directory: Path, environ: Mapping[str, str]) -> Path:
    """The file that `gateway init` writes for exactly this directory. It may not exist."""
    base = Path(environ.get("XDG_CONFIG_HOME", ""))
    if not base.is_absolute():  # The XDG specification has a relative value ignored.
        home = environ.get("HOME") or os.path.expanduser("~")
        base = Path("/", home, ".config")  # Never relative, which would be inside the project.
    project = Path(os.path.realpath(directory))
    label = "-".join(re.findall(r"[a-z0-9]+", project.name.lower()))[:24].strip("-") or "project"
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:24]
    return base / "sandbox-gateway" / "projects" / f"{label}-{digest}.yaml"
