import ast
import csv
import json
import random
import string
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli.commands.doctor import doctor as command
from gateway.credentials.placeholders import DEFAULT_VALUE
from gateway.grants.records import new_token
from gateway.proxy.downstream.dns import STAND_IN
from gateway.sandbox import doctor

RANDOM = "q7Lm2Xv9Rt4Kp8Zw3Nc6Hb1Jd5Fg0SyAeUiO"


def suspects(environ, placeholders=()):
    return [row.target for row in doctor.keys(environ, placeholders) if row.result == "suspect"]


@pytest.fixture
def call(monkeypatch):
    def call(*args, **environ):
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", environ)
            return CliRunner().invoke(command, args)

    return call


def test_the_printed_file_needs_only_the_standard_library_of_python_3_8(call):
    source = call("--script").stdout
    assert source == Path(doctor.__file__).read_text()
    nodes = list(ast.walk(ast.parse(source, feature_version=(3, 8))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    assert doctor.STAND_IN == STAND_IN


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X", f"ghp_{RANDOM}"),
        ("X", f"Bearer sk-ant-{RANDOM}"),
        ("X", f"{DEFAULT_VALUE},ghp_{RANDOM}"),
        ("X", "AKIA" + RANDOM[:16].upper()),
        ("X", "sgw_admin_" + (RANDOM * 2)[:43]),
        ("X", "gwa_" + "0f" * 32),
        ("X", "-----BEGIN EC PRIVATE KEY-----\n"),
        ("DATABASE_URL", "postgresql://app:hunter2@db.example.com/app"),
        ("https_proxy", "http://me:hunter2@proxy.example.com"),
        ("PGPASSWORD", "hunter2"),
        ("acme_api_key", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}"),
    ],
)
def test_a_real_key_is_named_and_never_shown(name, value):
    assert suspects({name: value}) == [name]
    assert value[-7:] not in doctor.report(doctor.keys({name: value}, ()), "json")
    assert suspects({name: value}, [name]) == []


def test_placeholders_the_grants_token_and_ordinary_variables_are_no_keys():
    token = new_token()
    environ = {
        "GH_TOKEN": DEFAULT_VALUE,
        "PGPASSWORD": DEFAULT_VALUE,
        "ANTHROPIC_API_KEY": "sk-ant-api03-placeholder-0123456789",
        "OPENAI_API_KEY": "sk-0000",
        "HTTPS_PROXY": f"http://grant:{token}@gateway.example.com:3128",
        "GRANT_TOKEN": token,
        "GPG_KEY": "0123456789ABCDEF" * 2,
        "SSH_AUTH_SOCK": f"/tmp/ssh-{RANDOM}/agent.1",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/keys/project-123456.json",
        "TOKENIZERS_PARALLELISM": "false",
        "COMMIT": "0123456789abcdef" * 2,
    }
    assert suspects(environ) == []


def test_a_variables_name_stays_text_in_every_format(call):
    name = "=A\x1b[2J\n\u202e\udcff_TOKEN"
    table, lines, sheet = (call("--format", f, **{name: RANDOM}) for f in ("table", "json", "csv"))
    assert (table.exit_code, lines.exit_code, sheet.exit_code) == (1, 1, 1)
    assert r"=A\x1b[2J\n\u202e\udcff_TOKEN" in table.stdout
    assert json.loads(lines.stdout.splitlines()[-1])["target"] == name
    assert list(csv.reader(sheet.stdout.splitlines()))[-1][1].startswith("'=A\\x1b")


def test_with_no_host_and_no_proxy_nothing_is_sent_and_all_is_unknown(call, monkeypatch):
    monkeypatch.setattr(doctor, "socket", None)
    done = call("--format", "json")
    results = [json.loads(line)["result"] for line in done.stdout.splitlines()]
    assert (done.exit_code, results) == (0, [*["unknown"] * 5, "none"])
    assert call("--strict").exit_code == 1


@pytest.mark.parametrize("args", [("--host", "https://example.com/"), ("--timeout", "nan")])
def test_a_wrong_call_exits_with_2_and_says_what_is_expected(call, args):
    done = call(*args)
    assert (done.exit_code, "expected" in done.stderr) == (2, True)


def test_hosts_are_read_as_people_write_them():
    assert doctor.parse_host(" Bücher.Example.:8443\r") == ("xn--bcher-kva.example", 8443)
    assert doctor.parse_host("2001:db8::1") == doctor.parse_host("[2001:db8::1]:443")
    for text in ("", "a:0", "a:65536", "127.1", "a..b", "a b", "a\r\nb"):
        with pytest.raises(ValueError, match="expected HOST"):
            doctor.parse_host(text)


def test_any_text_is_refused_or_gives_a_host_that_reads_back():
    chance, taken = random.Random(9), 0
    for _ in range(3000):
        text = "".join(chance.choices("ab1.:[]%-é\n\x1b" + string.digits, k=chance.randint(0, 8)))
        try:
            host = doctor.parse_host(text)
        except ValueError:
            continue
        taken += 1
        assert doctor.parse_host(str(host)) == host
        assert str(host).isascii() and str(host).isprintable()
    assert taken > 100
