import pytest

GIT = '{hosts: a.test, git: {repos: acme/shop, push: "refs/heads/agent/**"}}'
PRESET = 'include: {use: "preset:github-pull-request", with: {owner: acme, repo: shop%s}}'
TOKEN = "credentials: {gh: {hosts: [github.com, api.github.com], source: {env: A}%s}}\n"
CLONE = "allow: {hosts: github.com, git: {repos: acme/shop}, credential: gh}"


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ("", True),
        (', paths: "/acme/**"', True),
        (', paths: "/other/**"', True),
        (', paths: "/acme/shop/**", methods: POST', True),
        (', paths: "/acme/**", methods: GET', False),
        (', paths: "/api/v4/**"', False),
        (', paths: "/acme/shop/releases/**"', False),
        (', unless: {paths: "/**/git-receive-pack"}', False),
    ],
)
def test_a_rule_that_lets_pushes_past_a_git_rule_is_reported(run, keys, warned):
    printed = run("check p.yaml", p=f"allow: [{GIT}, {{hosts: a.test{keys}}}]").output
    assert "ok (2 allow" in printed
    assert ("[unjudged_push]" in printed) == warned


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (PRESET % "" + '\nallow: {hosts: github.com, paths: "/acme/**"}', "[unjudged_push]"),
        ("allow: {hosts: github.com, git: {push: refs/heads/a}}", "in `git.repos`"),
        ("allow: {hosts: a.test, git: {repos: a.test/acme/shop}}", "write 'acme/shop'"),
        ('deny: {hosts: a.test, git: {push: "refs/heads/agent*"}}', "'refs/heads/agent/**'"),
        ('allow: {hosts: a.test, paths: "/repos/$repo/**"}', "a parameter is ${repo}"),
        (TOKEN % "" + CLONE, "{basic: x-access-token}"),
        (TOKEN % "" + PRESET % ", credential: gh", "`git_credential`"),
        ('include: "preset:github-pr"', "'github-pull-request' or"),
        ("include: github-pull-request", 'write "preset:github-pull-request"'),
        (PRESET % "/x", "give a value that matches the pattern"),
        ("alow: []", "p.yaml: does not load"),
    ],
)
def test_check_says_how_to_mend_it(run, policy, said):
    assert said in run("check p.yaml", p=policy).output


@pytest.mark.parametrize(
    "policy",
    [
        TOKEN % ", inject: {basic: x}" + CLONE,
        'allow: {hosts: a.test, git: {repos: a.b/c, push: ["refs/tags/v*", "refs/heads/fix-*"]}}',
        'allow: {hosts: a.test, paths: "/odata/$metadata"}',
    ],
)
def test_what_only_looks_like_a_slip_passes(run, policy):
    assert run("check p.yaml --strict", p=policy).exit_code == 0
