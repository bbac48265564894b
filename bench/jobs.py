"""One timed run of a real tool, which counts only if it leaves every file."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.rig import BenchError
from bench.subjects import Subject


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    makes: str
    """A pattern for the files that it must leave."""
    files: int


def time_job(job: Job, subject: Subject) -> float:
    """In an empty home, so with no cache. Each tool checks the hashes of what it fetches."""
    with TemporaryDirectory(dir=subject.rig.directory) as directory:
        home = Path(directory)
        environ = _configure(subject, home)
        begun = time.perf_counter()
        done = subprocess.run(
            job.command.split(), cwd=home, env=environ, capture_output=True, text=True, timeout=300
        )
        took = time.perf_counter() - begun
        if done.returncode:
            raise BenchError(f"{subject.name}: {job.name} failed: {done.stderr.strip()[-1000:]}")
        if (found := len(list(home.glob(job.makes)))) != job.files:
            raise BenchError(f"{subject.name}: {job.name} left {found} of {job.files} files")
    return took


def _configure(subject: Subject, home: Path) -> dict[str, str]:
    """Behind a proxy a tool has no secret, so it cannot succeed by going around."""
    options = dict(zip(subject.curl_options[::2], subject.curl_options[1::2], strict=True))
    environ = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_RETRIES": "0",
        "npm_config_globalconfig": os.devnull,
        "npm_config_update_notifier": "false",
        "npm_config_fetch_retries": "0",
    }
    for name in ("GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"):
        environ[name] = str(options["--cacert"])
    if subject.process:
        return environ | {"https_proxy": str(options["--proxy"])}
    secret, port = subject.rig.secret, subject.rig.port
    (home / ".gitconfig").write_text(f"[http]\nextraHeader = Authorization: Bearer {secret}\n")
    (home / ".netrc").write_text(f"machine localhost login bench password {secret}\n")
    (home / ".npmrc").write_text(f"//localhost:{port}/:_authToken={secret}\n")
    return environ
