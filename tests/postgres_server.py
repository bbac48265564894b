"""A real PostgreSQL on loopback, which asks for a password."""

import os
import shutil
import signal
import subprocess
import time
from itertools import count
from pathlib import Path

import psycopg

from bench.ports import reserved_port
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.postgres.migrations import migrate
from tests.e2e.kit.sandbox import IS_ROOT, Project

PASSWORD = "pg-canary-5d41402abc4b"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "shared_buffers": "32MB",
    "max_connections": "200",
}


def _programs():
    tools = Path(__file__).parents[1] / ".tools" / "bin"
    found = shutil.which("postgres", path=f"{tools}{os.pathsep}{os.environ['PATH']}")
    assert found, "there is no postgres on PATH: scripts/test installs one"
    return Path(found).resolve().parent


class PostgresServer:
    def __init__(self):
        self._programs = _programs()
        # It refuses to run as root. A project's user reaches the checkout even under /root.
        self._project = Project()
        self._home, self._as_user = self._project.work, self._project.wrapper
        self._as = {"cwd": self._home, "env": {"LC_ALL": "C", "PATH": os.environ["PATH"]}}
        self._numbers = count()
        self._process = None
        self._has_template = False
        self.log = self._home / "log"
        (self._home / "password").write_text(PASSWORD)
        if IS_ROOT:
            subprocess.run(["chown", "-R", "65534:65534", self._project.root], check=True)
        # An order of text that is not that of its bytes, as most real servers have.
        options = "-D data -U gateway -A scram-sha-256 --pwfile password -E UTF8 --no-sync"
        options += " --locale-provider icu --icu-locale en"
        command = [*self._as_user, self._programs / "initdb", *options.split()]
        made = subprocess.run(command, capture_output=True, **self._as)
        assert made.returncode == 0, made.stderr
        self.port = reserved_port()
        self.start()

    def url(self, name):
        return f"postgresql://gateway:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def connect(self, name="postgres"):
        return psycopg.connect(self.url(name), autocommit=True)

    def start(self):
        if self._process is not None:
            return
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{name}={value}" for name, value in _SETTINGS.items()]
        if setpriv := shutil.which("setpriv"):  # So that it ends with a test run that is killed.
            command[:0] = [setpriv, "--pdeathsig", "QUIT"]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*self._as_user, *command], stdout=log, stderr=log, **self._as
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                self.connect().close()
                return
            except psycopg.OperationalError:
                assert self._process.poll() is None, self.log.read_text()
                assert time.monotonic() < deadline, self.log.read_text()
                time.sleep(0.05)

    def stop(self, *, crash=False):
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def serve_tls(self, certificate, key):
        data = self._home / "data"
        for name, source in {"server.crt": certificate, "server.key": key}.items():
            shutil.copyfile(source, data / name)
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, -1)
        with self.connect() as db:
            db.execute("ALTER SYSTEM SET ssl = on")
        self.stop()
        self.start()

    def create(self, *, migrated):
        name = f"test_{next(self._numbers)}"
        with self.connect() as db:
            if migrated and not self._has_template:
                db.execute("CREATE DATABASE migrated")
                migrate(DatabaseUrl.parse(self.url("migrated")))
                self._has_template = True
            db.execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'}")
        return name

    def drop(self, name):
        self.start()
        with self.connect() as db:
            db.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def remove(self):
        self.stop(crash=True)
        shutil.rmtree(self._project.root)
