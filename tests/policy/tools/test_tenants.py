"""`tenants` in a policy, as `gateway policy check` sees it."""

import pytest
from click.testing import CliRunner

from gateway.cli.main import main

GUARDRAILS = 'version: 1\nsources:\n  - {file: "secrets/${tenant}/**", hosts: [api.example.com]}\n'
POLICY = """\
version: 1
credentials:
  api: {hosts: [api.example.com], source: {file: secrets/acme/key}}
allow:
  - {hosts: [api.example.com], paths: [/v1/**], credential: api}
"""


@pytest.fixture
def check(tmp_path):
    def check(line, *args, guardrails=GUARDRAILS):
        (tmp_path / "p.yaml").write_text(POLICY + line)
        (tmp_path / "g.yaml").write_text(guardrails)
        files = [str(tmp_path / "p.yaml"), "--guardrails", str(tmp_path / "g.yaml")]
        return CliRunner().invoke(main, ["policy", "check", *files, *args])

    return check


@pytest.mark.parametrize(
    ("line", "args", "status"),
    [
        ("", ["--tenant", "acme"], 0),
        ("", ["--tenant", "beta"], 1),
        ("tenants: acme", [], 0),
        ("tenants: [acme, beta]", [], 1),
        ("tenants: [acme, beta]", ["--tenant", "acme"], 0),
        ('tenants: "*"', ["--tenant", "acme"], 0),
    ],
)
def test_the_guardrails_are_applied_for_the_tenant_given_or_each_one_listed(
    check, line, args, status
):
    result = check(line, *args)
    assert result.exit_code == status, result.output


def test_a_tenant_that_the_policy_leaves_out_is_an_error_at_the_key(check):
    result = check("tenants: [beta]", "--tenant", "acme")
    assert result.exit_code == 1
    assert "p.yaml:6:" in result.output
    assert "leave out 'acme'" in result.output


@pytest.mark.parametrize("name", ['"team-*"', '"${tenant}"', '"a b"', '""'])
def test_a_pattern_is_not_taken_for_a_tenant(check, name):
    result = check(f"tenants: [acme, {name}]", "--tenant", "acme")
    assert result.exit_code == 1
    assert "p.yaml:6:" in result.output


def test_guardrails_have_no_tenants(check):
    result = check("", "--tenant", "acme", guardrails=GUARDRAILS + "tenants: [acme]\n")
    assert result.exit_code == 1
    assert "move `tenants`" in result.output
