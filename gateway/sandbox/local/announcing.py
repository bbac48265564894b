"""Tells the person at the terminal that a request waits for them."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from gateway.server.settings import Settings
from gateway.storage.repositories.approvals import StoredApproval

_LONGEST = 200


def announcement(
    approval: StoredApproval, settings: Settings, environ: Mapping[str, str]
) -> list[str]:
    method, url, rule = (approval.summary[name] for name in ("method", "url", "rule"))
    # Nothing that a terminal acts on, nor a shell if this line is pasted with the next.
    asked = quote(f"{method} {url}"[:_LONGEST], safe=" /:%", errors="replace")
    asked += "..." * (len(method) + len(url) >= _LONGEST)
    where = " with GATEWAY_DATABASE set" if settings.database else ""
    program, state = _program(environ), str(settings.state.path)
    return [
        f"gateway: {asked} waits for approval (rule {rule}). In another terminal{where}:",
        *(
            "  " + shlex.join([program, "approval", verb, approval.id, "--state", state])
            for verb in ("show", "approve", "deny")
        ),
    ]


def _program(environ: Mapping[str, str]) -> str:
    """By its path, since another terminal may not have this virtual environment on its PATH."""
    own = Path(sys.executable).with_name("gateway")
    return (
        str(own) if own.exists() else shutil.which("gateway", path=environ.get("PATH")) or "gateway"
    )
