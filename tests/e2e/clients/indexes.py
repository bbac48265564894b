"""A Python index (PEP 503) and an npm registry, each with one package, on an `Upstream`.

Both echo the credential in the download link, so the client's next request shows what it was told.
"""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import zipfile

from tests.e2e.kit.wire import response

WHEEL = "/files/greeting-1.0-py3-none-any.whl"
TARBALL = "/@scope/name/-/name-1.0.0.tgz"


def add_python_index(upstream, files_prefix=""):
    wheel = _wheel()
    digest = hashlib.sha256(wheel).hexdigest()

    def page(wire, request):
        link = f"{WHEEL}?echo={_token(request)}#sha256={digest}"
        html = f'<!DOCTYPE html><a href="{link}">{WHEEL.rpartition("/")[2]}</a>'
        _send_listing(wire, request, html, "text/html")

    def download(wire, request):
        raw = response(wheel, {"Content-Type": "application/octet-stream"})
        wire.send(raw.removesuffix(wheel) if request.method == "HEAD" else raw)

    upstream.script(page, "/simple/greeting/")
    upstream.script(download, files_prefix + WHEEL)


def add_npm_registry(upstream):
    manifest = {"name": "@scope/name", "version": "1.0.0"}
    tarball = _tarball({"package.json": json.dumps(manifest), "index.js": "exports.text = 'hello'"})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()

    def packument(wire, request):
        link = f"https://{request.header('host')}{TARBALL}?echo={_token(request)}"
        versions = {"1.0.0": manifest | {"dist": {"tarball": link, "integrity": integrity}}}
        document = {"name": "@scope/name", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        _send_listing(wire, request, json.dumps(document), "application/json")

    upstream.script(packument, "/@scope%2fname")
    upstream.reply(response(tarball, {"Content-Type": "application/octet-stream"}), TARBALL)


def _token(request):
    return (request.header("authorization") or "").removeprefix("Bearer ")


def _send_listing(wire, request, text, content_type):
    body, headers = text.encode(), {"Content-Type": content_type}
    if "gzip" in (request.header("accept-encoding") or ""):
        body, headers = gzip.compress(body), headers | {"Content-Encoding": "gzip"}
    wire.send(response(body, headers))


def _wheel():
    info = "greeting-1.0.dist-info"
    files = {
        "greeting.py": "TEXT = 'hello'\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return archive.getvalue()


def _tarball(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()
