import copy
import logging
import os
import pickle
import time

import pytest

from gateway.core.errors import Denial, Reason
from gateway.credentials.reveal import reveal
from gateway.credentials.secret import LONGEST
from gateway.policy.eval.credential import EnvSource, FileSource
from tests.credentials import kit
from tests.credentials.kit import SECRET, run

TEXT = SECRET.decode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "token"


@pytest.fixture
def credentials(path):
    return kit.credentials(kit.credential(FileSource(path)), clock=lambda: 0.0)


def problem(credentials):
    with pytest.raises(Denial) as denial:
        run(credentials.fetch("api"))
    assert denial.value.reason is Reason.CREDENTIAL_UNAVAILABLE
    (line,) = run(credentials.problems())
    return line


@pytest.mark.parametrize("name", ["ghp_LITERALsecret123", "deadbeef01234567", "0123456789"])
def test_token_pasted_as_a_variables_name_is_not_repeated(name, caplog):
    line = problem(kit.credentials(kit.credential(EnvSource(name))))
    (record,) = caplog.records
    assert name not in f"{line} {record.fields}"
    assert "give `env` that variable's name" in line


def test_unset_variable_with_a_conventional_name_is_named():
    line = problem(kit.credentials(kit.credential(EnvSource("API_KEY_2"))))
    assert line.startswith("credential api cannot use the variable API_KEY_2: it is not set; ")


def test_secret_hides_its_value():
    secret = run(kit.credentials().fetch("api"))
    assert reveal(secret) == SECRET
    assert f"{secret} {secret!r} {[secret]}" == "<secret> <secret> [<secret>]"
    for attempt in (pickle.dumps, copy.copy, copy.deepcopy, vars):
        with pytest.raises(TypeError):
            attempt(secret)


def test_fingerprint_depends_on_the_secret_and_the_key():
    def fingerprint(key, value):
        credentials = kit.unused_credentials({"TOKEN": value}, key=key)
        credentials.use({"api": kit.credential()})
        return run(credentials.fetch("api")).fingerprint

    assert fingerprint(b"a", TEXT) == fingerprint(b"a", TEXT + "\n")
    assert fingerprint(b"b", TEXT) != fingerprint(b"a", TEXT) != fingerprint(b"a", TEXT + "x")


@pytest.mark.parametrize(
    "saved",
    [
        SECRET + b"\n",
        b" \t" + SECRET + b"\r\n\r\n",
        f"{TEXT}\N{NO-BREAK SPACE}".encode(),
        f"{TEXT}\r\n".encode("utf-8-sig"),
        f"\ufeff{TEXT}\r\n".encode("utf-16-le"),
        f"\ufeff{TEXT}\r\n".encode("utf-16-be"),
    ],
)
def test_file_as_users_save_it_gives_the_same_secret(credentials, path, saved):
    path.write_bytes(saved)
    assert reveal(run(credentials.fetch("api"))) == SECRET
    assert run(credentials.problems()) == []


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\n", "empty"),
        (SECRET[:7], "shorter than 8 bytes"),
        (SECRET.ljust(LONGEST + 1, b"x"), "longer than 8192 bytes"),
        (SECRET + b" " * 40_000 + b"x", "longer than 8192 bytes"),
        (SECRET + b"\r\nX-Other: 1", "line break"),
        (SECRET + b"\x00", "control character"),
        (TEXT.encode("utf-16-le"), "UTF-8"),
        (SECRET + b"\xe9", "UTF-8"),
    ],
    ids=range(8),
)
def test_unusable_secret_is_refused_without_being_quoted(credentials, path, saved, cause, caplog):
    path.write_bytes(saved)
    line = problem(credentials)
    assert cause in line
    assert str(path) in line
    assert TEXT[:7] not in line + repr([vars(record) for record in caplog.records])


def test_unset_variable_is_named_to_the_operator_once_and_never_to_the_sandbox(caplog):
    credentials = kit.credentials(kit.credential(EnvSource("MISSING")))
    for _ in range(3):
        with pytest.raises(Denial) as denial:
            run(credentials.fetch("api"))
    assert "MISSING" not in denial.value.detail
    (record,) = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert "MISSING: it is not set" in record.fields["problem"]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_pipe_or_directory_is_refused_without_waiting(credentials, path, make):
    make(path)
    assert "not a regular file" in problem(credentials)


def test_rewritten_file_takes_effect_on_the_next_request(credentials, path):
    for number in range(200):
        path.write_text(f"secret-{number:03}")
        assert reveal(run(credentials.fetch("api"))) == b"secret-%03d" % number


def test_swapped_link_to_an_old_file_takes_effect_on_the_next_request(
    credentials, path, monkeypatch
):
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    for name in ("secret-one", "secret-two"):
        path.with_name(name).write_text(name)
        path.with_name("next").symlink_to(name)
        path.with_name("next").replace(path)
        assert reveal(run(credentials.fetch("api"))) == name.encode()


def test_deleted_file_is_unavailable_until_it_is_back(credentials, path):
    path.write_bytes(SECRET)
    run(credentials.fetch("api"))
    path.unlink()
    assert "No such file" in problem(credentials)
    path.write_bytes(SECRET)
    assert reveal(run(credentials.fetch("api"))) == SECRET
    assert run(credentials.problems()) == []
