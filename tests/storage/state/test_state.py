import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from gateway.storage.state import Running, State, StateError, default_path

RUNNING = Running("http://127.0.0.1:1", "http://127.0.0.1:2", {"KEY": "fake"}, ("REAL",), 7)


@pytest.fixture
def state(tmp_path):
    state = State(tmp_path / "some" / "state")
    state.create()
    return state


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def python(code, path):
    prelude = "import sys; from pathlib import Path; from gateway.storage.state import *\n"
    prelude += "s = State(Path(sys.argv[1]))\n"
    command = [sys.executable, "-c", prelude + code, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, umask=0)


def test_the_default_follows_xdg():
    assert default_path({"XDG_STATE_HOME": "/x", "HOME": "/h"}) == Path("/x/sandbox-gateway")
    for ignored in ("", "relative"):
        environ = {"XDG_STATE_HOME": ignored, "HOME": "/h"}
        assert default_path(environ) == Path("/h/.local/state/sandbox-gateway")


def test_processes_that_start_at_once_agree_on_private_keys(tmp_path):
    code = """
import os, time
print(flush=True); sys.stdin.read(); s.create()
print(s.once("slow", lambda: time.sleep(0.2) or os.urandom(8)), s.fingerprint_key(),
      s.signing_key().private_bytes_raw())
"""
    path = tmp_path / "state"
    processes = [python(code, path) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert len({process.stdout.read() for process in processes}) == 1
    assert [process.wait() for process in processes] == [0] * 4
    assert mode(path) == 0o700
    assert mode(path / "audit.key") == mode(path / "fingerprint.key") == 0o600
    assert not list(path.glob(".*"))


def test_the_public_half_of_the_signing_key_is_published(state):
    signature = state.signing_key().sign(b"checkpoint")
    load_pem_public_key(state.audit_public_key.read_bytes()).verify(signature, b"checkpoint")


def test_an_empty_open_directory_is_closed(tmp_path):
    tmp_path.chmod(0o755)
    State(tmp_path).create()
    assert mode(tmp_path) == 0o700


@pytest.mark.parametrize(("bits", "files"), [(0o755, ["notes.txt"]), (0o1777, [])])
def test_a_directory_with_other_uses_is_left_alone(tmp_path, bits, files):
    for name in files:
        (tmp_path / name).touch()
    tmp_path.chmod(bits)
    with pytest.raises(StateError, match="a directory of its own"):
        State(tmp_path).create()
    assert (mode(tmp_path), [path.name for path in tmp_path.iterdir()]) == (bits, files)


def test_another_users_directory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(StateError, match="belongs to another user"):
        State(tmp_path).create()


@pytest.mark.parametrize("path", ["file", "file/below"])
def test_a_file_in_the_way_is_named(tmp_path, path):
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match="Not a directory"):
        State(tmp_path / path).create()


@pytest.mark.parametrize("use", [State.create, State.running])
def test_a_later_format_is_refused(state, use):
    (state.path / "state-version").write_text("2\n")
    with pytest.raises(StateError, match="format version '2'"):
        use(state)


@pytest.mark.parametrize(
    ("name", "use"), [("audit.key", State.signing_key), ("fingerprint.key", State.fingerprint_key)]
)
def test_a_damaged_key_is_reported_and_kept(state, name, use):
    (state.path / name).write_text("cut sh")
    with pytest.raises(StateError, match=f"{name} is damaged"):
        use(state)
    assert (state.path / name).read_text() == "cut sh"


def test_looking_for_gateways_creates_nothing(tmp_path):
    assert State(tmp_path / "state").running() == []
    assert not list(tmp_path.iterdir())


def test_gateways_are_listed_newest_first_while_they_run(state):
    newer, changed = replace(RUNNING, pid=8), replace(RUNNING, placeholders={})
    with state.announce(RUNNING) as update, state.announce(newer):
        assert state.running() == [newer, RUNNING]
        update(changed)
        assert state.running() == [newer, changed]
    assert not list((state.path / "running").iterdir())


def test_a_killed_gateway_is_not_listed_and_its_note_is_swept(state):
    code = f"with s.announce({RUNNING!r}): print(flush=True); sys.stdin.read()"
    with python(code, state.path) as process:
        process.stdout.readline()
        assert state.running() == [RUNNING]
        process.kill()
        process.wait()
    assert state.running() == []
    with state.announce(RUNNING):
        pass
    assert not list((state.path / "running").iterdir())
