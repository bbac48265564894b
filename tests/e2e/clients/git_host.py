"""`git http-backend` behind just enough CGI (RFC 3875)."""

import base64
import os
import subprocess

from tests.e2e.kit.upstream import Server
from tests.e2e.kit.wire import response


class GitHost(Server):
    """Serves the bare repositories in `root` to whoever gives this Basic `user:password`."""

    def __init__(self, tls, root, login, **listener):
        self.root = root
        self.requests = []
        self.authorization = "Basic " + base64.b64encode(login.encode()).decode()
        self._login = login
        self._environ = {"PATH": os.environ["PATH"], "HOME": str(root)}
        super().__init__(self._converse, tls, **listener)

    def git(self, *args, **options):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args]
        options.setdefault("env", self._environ)
        done = subprocess.run(command, cwd=self.root, stdout=subprocess.PIPE, check=True, **options)
        return done.stdout

    def create(self, name):
        """A repository with a README on main. It tells whoever pushes what their login was."""
        self.git("init", "--quiet", "--initial-branch=main", "seed")
        (self.root / "seed" / "README").write_text(name)
        self.git("-C", "seed", "add", "README")
        self.git("-C", "seed", "commit", "--quiet", "--message", name)
        self.git("clone", "--quiet", "--bare", "seed", name)
        hook = self.root / name / "hooks" / "post-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text('#!/bin/sh\necho "pushed by $REMOTE_USER"\n')
        hook.chmod(0o755)

    def _converse(self, wire):
        while request := wire.read_head():
            self.requests.append(wire.read_body(request))
            if request.header("authorization") == self.authorization:
                wire.send(self._backend(request))
            else:
                wire.send(response(b"", {"WWW-Authenticate": 'Basic realm="git"'}, 401))

    def _backend(self, request):
        environ = self._environ | {
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": self._login,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.header("content-type") or "",
            "CONTENT_LENGTH": str(len(request.body)),
            "HTTP_CONTENT_ENCODING": request.header("content-encoding") or "",
            "HTTP_GIT_PROTOCOL": request.header("git-protocol") or "",
        }
        output = self.git("http-backend", env=environ, input=request.body)
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return response(body, headers, int(headers.pop("Status", "200")[:3]))
