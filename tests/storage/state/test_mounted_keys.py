"""`--keys`, `--also-trust` and `--trust-dir`, short of starting a gateway."""

import base64
import os
import re
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.serialization import pkcs12

from gateway.cli.commands.serve import serve
from gateway.proxy.tls.ca import authorities_in, new_authority
from gateway.server.environment.trust import write_trust_dir
from gateway.server.settings import StartError
from gateway.server.startup import also_trusted, check_keys
from gateway.storage.state import Running, State, StateError
from tests.e2e.kit.pki import Authority

KEY = bytes(range(200, 232))


@pytest.fixture
def state(tmp_path):
    (tmp_path / "keys").mkdir()
    state = State(tmp_path / "state", tmp_path / "keys")
    state.create()
    return state


@pytest.mark.parametrize(
    "form",
    [
        KEY,
        base64.b64encode(KEY),
        KEY.hex().encode() + b"\n",
        b"\xef\xbb\xbf%s\r\n" % KEY.hex().encode(),
    ],
)
def test_a_mounted_key_wins_however_it_is_spelt(state, form):
    own = state.sealing_key()
    (state.keys / "sealing.key").write_bytes(form)
    assert state.sealing_key() == KEY != own


@pytest.mark.parametrize("length", [32, 33, 48, 64])
def test_a_line_end_does_not_change_a_key_of_letters(state, length):
    (state.keys / "sealing.key").write_text("z" * length)
    (state.keys / "fingerprint.key").write_text("z" * length + "\r\n")
    assert state.sealing_key() == state.fingerprint_key()


@pytest.mark.parametrize("content", [b"", b"short", KEY[:31], KEY + b"\n", b"two words " * 5])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("sealing.key", State.sealing_key),
        ("audit.key", State.signing_key),
        ("admin.token", State.admin_token),
    ],
)
def test_a_damaged_key_is_named_and_none_is_made_in_its_place(state, name, read, content):
    (state.keys / name).write_bytes(content)
    with pytest.raises(StateError, match=re.escape(f"{state.keys / name}") + ".*must hold"):
        read(state)
    assert not (state.path / name).exists()


def test_a_link_that_leads_nowhere_is_not_a_missing_key(state):
    (state.keys / "sealing.key").symlink_to("..data/sealing.key")
    with pytest.raises(StateError, match=r"cannot read .*sealing\.key of --keys"):
        state.sealing_key()


def test_commands_use_the_keys_that_the_last_gateway_did(state):
    (state.keys / "sealing.key").write_bytes(KEY)
    state.note_keys()
    plain = State(state.path)
    assert plain.sealing_key() == KEY
    plain.note_keys()
    assert plain.sealing_key() != KEY


RUNNING = Running("http://127.0.0.1:1", "http://127.0.0.1:2", {}, (), 7)


@pytest.mark.parametrize("name", ["sealing.key", "fingerprint.key", "audit.key"])
@pytest.mark.parametrize("order", [1, -1], ids=["second has none", "first has none"])
def test_no_gateway_starts_beside_one_with_other_keys(state, name, order):
    (state.keys / name).write_bytes(KEY)
    first, second = (state, State(state.path))[::order]
    first.note_keys()
    with first.announce(RUNNING), pytest.raises(StateError, match=f"another {name} is running"):
        second.note_keys()
    assert State(state.path).file_of(name).parent == (first.keys or first.path)


def test_a_gateway_starts_beside_one_with_a_copy_of_its_keys(state, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy")
    for keys in (state.keys, copy):
        (keys / "sealing.key").write_bytes(KEY)
    (copy / "admin.token").write_text("a" * 32)
    state.note_keys()
    with state.announce(RUNNING):
        State(state.path, copy).note_keys()
    assert State(state.path).admin_token() == "a" * 32


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--keys=", "empty value"),
        ("--audit-database mysql://a:hunter2@b", "expected postgresql://"),
        ("--audit-database postgresql:// --database postgresql://", "without --database"),
        ("--audit-database postgresql:// --audit-retention 9d", "only appends"),
    ],
)
def test_a_wrong_call_is_explained(tmp_path, args, message):
    usual = ["--policy", "missing.yaml", "--state", str(tmp_path), "--listen", "127.0.0.1:0"]
    done = CliRunner().invoke(serve, [*usual, *args.split()])
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert "hunter2" not in done.stderr


def test_a_wrong_mount_is_not_taken_for_one_without_keys(state):
    settings = SimpleNamespace(state=state, authority=None)
    with pytest.raises(StartError, match=r"holds none of ca\.key"):
        check_keys(settings)
    (state.keys / "audit.key").touch()
    (state.keys / "ca.crt").touch()
    with pytest.raises(StartError, match="not its key"):
        check_keys(settings)
    state.keys /= "missing"
    with pytest.raises(StartError, match="cannot read --keys"):
        check_keys(settings)


def test_only_a_cas_certificate_is_also_trusted(tmp_path):
    files = Authority(tmp_path).issue("a.example.com")
    for path, cause in zip(files, ("is not a CA", "holds no certificate"), strict=True):
        with pytest.raises(StartError, match=cause):
            also_trusted(SimpleNamespace(also_trust=[path]))


def test_also_trusted_certificates_are_read_as_editors_save_them(tmp_path):
    pem = Authority(tmp_path).certificate.read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        assert authorities_in(pem.replace("\n", "\r\n").encode(encoding)) == [pem.encode()]


@pytest.mark.filterwarnings("ignore:Parsed a serial number")  # Of some old public roots.
def test_trust_files_are_for_every_uid_and_hold_no_key(tmp_path):
    directory, both = tmp_path / "a" / "b", new_authority(time.time())
    umask = os.umask(0o077)
    try:
        write_trust_dir(directory, both)
    finally:
        os.umask(umask)
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "a").rglob("*")}
    assert modes == {"b": 0o755, "ca.pem": 0o644, "bundle.pem": 0o644, "truststore.p12": 0o644}
    [certificate] = authorities_in(both)
    assert (directory / "ca.pem").read_bytes() == certificate
    assert (directory / "bundle.pem").read_bytes().endswith(certificate)
    assert b"PRIVATE" not in (directory / "bundle.pem").read_bytes()
    assert (
        len(pkcs12.load_pkcs12((directory / "truststore.p12").read_bytes(), None).additional_certs)
        > 1
    )
