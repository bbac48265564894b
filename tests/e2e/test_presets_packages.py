"""Package managers through the registries' presets, against stand-ins that follow each protocol."""

import base64
import gzip
import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

import pytest

from tests.e2e.clients.indexes import WHEEL, add_python_index
from tests.e2e.clients.offline import offline_fixture
from tests.e2e.clients.sandbox import SECRET, TOOLS

POLICY = """
version: 1
credentials:
  key: {hosts: "*.example.com", source: {env: REAL_SECRET}}
include:
  - {use: "preset:python-index", with: {host: python.example.com, credential: key}}
  - use: "preset:python-index"
    with: {host: wheels.example.com, prefix: /whl/cpu, files_prefix: /files, credential: key}
  - use: "preset:npm"
    with: {host: npm.example.com, files_host: files.example.com, credential: key}
  - use: "preset:crates"
    with: {host: crates.example.com, files_host: files.example.com, credential: key}
  - {use: "preset:debian", with: {host: debian.example.com, credential: key}}
"""
MODULES = TOOLS.with_name("node-clients") / "node_modules"
REGISTRY = "https://npm.example.com"
NODE_INSTALLERS = {
    "npm": ["npm", "install", "--no-audit", "--no-update-notifier"],
    "pnpm": ["node", MODULES / "pnpm/bin/pnpm.cjs", "install", "--config.update-notifier=false"],
    "yarn-1": ["node", MODULES / "yarn/bin/yarn.js", "install", "--disable-self-update-check"],
    "yarn-4": ["node", MODULES / "@yarnpkg/cli-dist/bin/yarn.js", "install"],
}
JSON = {"Content-Type": "application/json"}

offline = offline_fixture(
    *(f"{name}.example.com" for name in ("python", "wheels", "npm", "crates", "debian", "files"))
)


@pytest.fixture(scope="module")
def sandbox(offline):
    add_python_index(offline.upstream)
    return offline.start(POLICY)


@pytest.fixture
def upstream(offline):
    offline.upstream.requests.clear()
    return offline.upstream


def logins(upstream):
    return {(each.header("host"), each.header("authorization")) for each in upstream.requests}


def tarball(directory, files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{directory}/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def publish(upstream, name, version, link, files, stored_at=None):
    """An npm package's two documents, and its tarball."""
    manifest = {"name": name, "version": version}
    data = tarball("package", {"package.json": json.dumps(manifest)} | files)
    manifest["dist"] = {
        "tarball": REGISTRY + link,
        "shasum": hashlib.sha1(data).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
    }
    whole = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
    whole["time"] = {version: "2020-01-01T00:00:00.000Z"}
    for slash in ("%2f", "%2F"):
        path = "/" + name.replace("/", slash)
        upstream.answer(json.dumps(whole).encode(), headers=JSON, path=path)
    upstream.answer(json.dumps(manifest).encode(), headers=JSON, path=f"/{name}/{version}")
    upstream.answer(data, sized=True, path=stored_at or link)


@pytest.mark.parametrize(
    "installer",
    [
        ["python", "-m", "pip", "install", "--isolated", "--disable-pip-version-check"],
        ["uv", "pip", "install", "--no-config"],
    ],
    ids=["pip", "uv"],
)
def test_python_package_installs_from_an_index_with_no_simple(
    sandbox, upstream, tmp_path, installer
):
    page = f'<!DOCTYPE html><a href="{WHEEL}">{Path(WHEEL).name}</a>'.encode()
    upstream.answer(page, headers={"Content-Type": "text/html"}, path="/whl/cpu/greeting/")
    index = ["--no-cache-dir", "--index-url", "https://wheels.example.com/whl/cpu"]
    sandbox.run(
        "env", "PIP_CONFIG_FILE=/dev/null", *installer, *index, "--target", tmp_path, "greeting"
    )
    assert (tmp_path / "greeting.py").exists()
    assert logins(upstream) == {("wheels.example.com", f"Bearer {SECRET}")}


def test_poetry_locks_from_a_source(sandbox, upstream, tmp_path):
    (tmp_path / "pyproject.toml").write_text("""
[tool.poetry]
package-mode = false
dependencies = {python = "^3.12", greeting = "*"}
source = [{name = "ours", url = "https://python.example.com/simple/"}]
""")
    settings = ["POETRY_VIRTUALENVS_CREATE=false", "POETRY_KEYRING_ENABLED=false"]
    sandbox.run("env", *settings, "poetry", "lock", cwd=tmp_path)
    assert Path(WHEEL).name in (tmp_path / "poetry.lock").read_text()
    assert logins(upstream) == {("python.example.com", f"Bearer {SECRET}")}


def test_poetry_reads_a_release_as_it_does_on_the_public_index(sandbox, upstream):
    """Its command line cannot give that client another address."""
    info = {"name": "six", "version": "1.16.0", "summary": "Two and three", "yanked": False}
    info |= {"requires_dist": [], "requires_python": ">=3"}
    document = json.dumps({"info": info, "urls": []}).encode()
    upstream.answer(document, headers=JSON, path="/pypi/six/1.16.0/json")
    program = """
from poetry.core.constraints.version import Version
from poetry.repositories.pypi_repository import PyPiRepository
index = PyPiRepository("https://python.example.com/", disable_cache=True, fallback=False)
print(index.package("six", Version.parse("1.16.0")).description)
"""
    assert sandbox.run("python", "-c", program) == "Two and three\n"


@pytest.mark.parametrize("installer", NODE_INSTALLERS)
def test_node_packages_install_also_as_github_packages_serves_them(
    sandbox, upstream, tmp_path, installer
):
    link, blob = "/download/@acme/ui/1.0.0/ab12", "/store/blobs/7/ui/1.0.0/ab12"
    publish(upstream, "plain", "1.0.0", "/plain/-/plain-1.0.0.tgz", {"index.js": "1"})
    publish(upstream, "@acme/ui", "1.0.0", link, {"index.js": "2"}, stored_at=blob)
    redirect = {"Location": f"https://files.example.com{blob}?sig=1"}
    upstream.answer(status=302, headers=redirect, path=link)
    manifest = {"name": "app", "dependencies": {"plain": "^1.0.0", "@acme/ui": "^1.0.0"}}
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    (tmp_path / ".npmrc").write_text(f"registry={REGISTRY}/\n")
    (tmp_path / ".yarnrc.yml").write_text(
        f"npmRegistryServer: {REGISTRY}\nnodeLinker: node-modules\nenableTelemetry: false\n"
    )
    sandbox.run("env", f"HOME={tmp_path}", *NODE_INSTALLERS[installer], cwd=tmp_path)
    installed = [tmp_path / "node_modules" / name / "index.js" for name in ("plain", "@acme/ui")]
    assert [file.read_text() for file in installed] == ["1", "2"]
    assert logins(upstream) == {
        ("npm.example.com", f"Bearer {SECRET}"),
        ("files.example.com", None),
    }


def test_corepack_fetches_a_package_manager(sandbox, upstream):
    files = {"bin/pnpm.cjs": "console.log('fetched')"}
    publish(upstream, "pnpm", "9.15.0", "/pnpm/-/pnpm-9.15.0.tgz", files)
    # The stand-in cannot sign as the public registry does.
    settings = [f"COREPACK_NPM_REGISTRY={REGISTRY}", "COREPACK_INTEGRITY_KEYS=0"]
    corepack = ["node", MODULES / "corepack/dist/corepack.js"]
    assert sandbox.run("env", *settings, *corepack, "pnpm@9.15.0") == "fetched\n"


def test_cargo_fetches_a_crate(sandbox, upstream, tmp_path):
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n[lib]\npath = "a.rs"\n'
    crate = tarball("greeting-1.0.0", {"Cargo.toml": package.format("greeting"), "a.rs": ""})
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    upstream.answer(b'{"dl": "https://files.example.com/crates"}', path="/config.json")
    upstream.answer(json.dumps(entry).encode(), path="/gr/ee/greeting")
    upstream.answer(crate, path="/crates/greeting/1.0.0/download")
    needs = '[dependencies]\ngreeting = {version = "1", registry = "ours"}\n'
    (tmp_path / "Cargo.toml").write_text(package.format("app") + needs)
    settings = [
        "CARGO_REGISTRIES_OURS_INDEX=sparse+https://crates.example.com/",
        f"RUSTUP_HOME={os.environ.get('RUSTUP_HOME', Path.home() / '.rustup')}",
    ]
    sandbox.run("env", *settings, "cargo", "fetch", cwd=tmp_path)
    [fetched] = sandbox.home.glob(".cargo/registry/cache/*/greeting-1.0.0.crate")
    assert fetched.read_bytes() == crate
    assert logins(upstream) == {
        ("crates.example.com", f"Bearer {SECRET}"),
        ("files.example.com", None),
    }


def test_apt_updates_and_downloads(sandbox, upstream, tmp_path):
    def sums(data):
        return hashlib.sha256(data).hexdigest(), len(data)

    deb, file = b"not unpacked", "pool/main/g/g++/g++_1.0~rc1_all.deb"
    packages = f"Package: g++\nVersion: 1.0~rc1\nArchitecture: all\nFilename: {file}\n"
    packages += "SHA256: {}\nSize: {}\n".format(*sums(deb))
    listing = gzip.compress(packages.encode())
    release = "Suite: stable\nDate: Wed, 01 Jan 2020 00:00:00 UTC\nAcquire-By-Hash: yes\nSHA256:\n"
    release += " {} {} main/binary-all/Packages\n".format(*sums(packages.encode()))
    release += " {} {} main/binary-all/Packages.gz\n".format(*sums(listing))
    suite = "/debian/dists/stable"
    for name in ("InRelease", "Release.gpg"):
        upstream.answer(status=404, sized=True, path=f"{suite}/{name}")
    upstream.answer(release.encode(), sized=True, path=f"{suite}/Release")
    by_hash = f"{suite}/main/binary-all/by-hash/SHA256/{sums(listing)[0]}"
    upstream.answer(listing, sized=True, path=by_hash)
    upstream.answer(deb, sized=True, path=f"/debian/{file}".replace("+", "%2b").replace("~", "%7e"))
    for directory in ("etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "etc/apt/sources.list").write_text(
        "deb [trusted=yes arch=all] https://debian.example.com/debian stable main\n"
    )
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";\nAPT::Sandbox::User root;\n')
    apt = ["env", f"APT_CONFIG={tmp_path}/apt.conf", "apt-get"]
    apt += ["-o", f"Acquire::https::CaInfo={sandbox.environ['SSL_CERT_FILE']}"]
    sandbox.run(*apt, "update", "--error-on=any")
    sandbox.run(*apt, "download", "g++", cwd=tmp_path)
    assert (tmp_path / Path(file).name).read_bytes() == deb
    assert logins(upstream) == {("debian.example.com", f"Bearer {SECRET}")}


@pytest.mark.parametrize(
    "framing",
    [["--http1.1"], ["--http1.1", "--header", "Transfer-Encoding: chunked"], ["--http2"]],
    ids=["sized", "chunked", "http2"],
)
def test_get_with_a_body_stays_in_and_one_with_an_empty_body_passes(sandbox, upstream, framing):
    curl = ["curl", "--silent", "--request", "GET", *framing]
    curl += ["https://python.example.com" + upstream.answer(b"page", path="/simple/a/"), "--data"]
    assert "a request with no body" in sandbox.run(*curl, "loot")
    assert not upstream.requests
    assert sandbox.run(*curl, "") == "page"
