"""Where clients run: PATH, HOME and what `gateway env` gives, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

SECRET = "sk-real-4f9c2e7ab1d8503e6c"
PROGRAMS = Path(__file__).with_name("programs")
TOOLS = Path(__file__).parents[3] / ".tools" / "bin"
"""Where scripts/test links the programs that it has fetched."""


class Sandbox:
    def __init__(self, gateway, inherited=None, *, had_secret=True, namespace=None):
        self.gateway = gateway
        self._namespace = namespace
        self.home = Path(gateway.minimal_environ["HOME"])
        path = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS), os.environ["PATH"]])
        self.environ = {"PATH": path, "HOME": str(self.home)}
        # The shell starts out with the secret, as the one that started the gateway does.
        before = f"export REAL_SECRET={SECRET}" if had_secret else ""
        script = f"{before}\n{gateway.cli('env', environ=inherited)}env -0"
        shell = subprocess.run(["sh", "-c", script], env=self.environ, stdout=subprocess.PIPE)
        assert shell.returncode == 0
        assert SECRET.encode() not in shell.stdout
        self.environ = dict(e.split("=", 1) for e in os.fsdecode(shell.stdout).split("\0") if e)
        del self.environ["PWD"]

    def run(self, *command, cwd=None, fails=False):
        """What the client printed, which never holds the secret. If it `fails`, with its errors."""
        if self._namespace:  # Entering it leaves the working directory.
            command = (*self._namespace.wrapper, "env", f"--chdir={cwd or self.home}", *command)
        done = subprocess.run(
            command,
            env=self.environ,
            cwd=cwd or self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.errors = done.stderr
        printed = done.stdout + done.stderr
        assert bool(done.returncode) == fails, printed
        assert SECRET not in printed
        return printed if fails else done.stdout


def start(serve, tmp_path_factory, policy, routes, **options):
    """A gateway that has the secret in REAL_SECRET, and a sandbox. Its paths hold a space."""
    directory = tmp_path_factory.mktemp("sandbox") / "with space"
    directory.mkdir()
    environ = {"REAL_SECRET": SECRET}
    gateway = serve(policy, directory=directory, routes=routes, environ=environ, **options)
    return Sandbox(gateway, namespace=options.get("namespace"))


def is_masked(echo, prefix="Bearer "):
    """Whether this is the credential's echo, with a mask of the same length for the secret."""
    return echo.startswith(prefix) and len(echo) == len(prefix + SECRET) and SECRET not in echo
