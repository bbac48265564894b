"""Lint warnings: values that load, but hardly mean what their writer meant."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from gateway.policy.eval.globs import PathPattern
from gateway.policy.load.errors import quoted
from gateway.policy.load.includes import Origin
from gateway.policy.load.schema.rules import RuleSpec
from gateway.policy.tools.check.findings import Code, Finding
from gateway.policy.tools.check.overlap import includes_path

_STANDARD = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE")
# In real use, and near enough to a standard one to be taken for a typo.
_OTHERS = ("TRACK", "PROPPATCH", "PURGE", "REPORT", "LIST", "SEARCH", "UPDATE", "MERGE")
_REGULAR_EXPRESSION = re.compile(r"(?<!\*\*)/\.\*|\.\+|\\[.dwS]|\[[^/]*\][+*]|\[\^|\(.*\|.*\)|\$$")
_ROUTE_VARIABLE = re.compile(r"(?<=/)(:[A-Za-z_]\w*|<[\w:]+>)(?=/|$)")
# The names left out are OData's and Google's own.
_PARAMETER = re.compile(
    r"(?<![^/])\$(?!(?:metadata|batch|count|value|ref|discovery)\b)([A-Za-z_]\w*)(?![\w-])"
)
_BRANCH_PREFIX = re.compile(r"refs/heads/.*[A-Za-z0-9]\*")


def lint_warnings[S: RuleSpec](rule: Origin[S]) -> Iterator[Finding]:
    for at, spec, lets_out in rule.spec.condition_sets():
        for index, method in enumerate(spec.methods or ()):
            if message := _method_warning(method):
                yield Finding.at(rule, Code.MISSPELT_METHOD, message, *at, "methods", index)
        for index, name in enumerate((spec.git and spec.git.repos) or ()):
            if message := _repository_warning(name, rule.spec):
                yield Finding.at(rule, Code.GIT_SYNTAX, message, *at, "git", "repos", index)
        refs = (spec.git and spec.git.push) or ()
        for index, ref in enumerate(refs):
            if message := _ref_warning(ref, refs):
                yield Finding.at(rule, Code.GIT_SYNTAX, message, *at, "git", "push", index)
        paths = spec.paths or ()
        for index, path in enumerate(paths):
            prefix = None if lets_out else _prefix(path.text, paths)
            if message := _foreign_syntax(path.text) or prefix:
                yield Finding.at(rule, Code.PATH_SYNTAX, message, *at, "paths", index)


def _method_warning(method: str) -> str | None:
    if method in _STANDARD or method in _OTHERS:
        return None
    if method in ("ANY", "ALL"):
        return f"{quoted(method)} is taken as a method's name: leave `methods` out for any method"
    near = get_close_matches(method, _STANDARD, n=1, cutoff=0.65)
    return f"{quoted(method)} is no standard method: did you mean {near[0]}?" if near else None


def _repository_warning(name: str, rule: RuleSpec) -> str | None:
    first, _, rest = name.strip("/").partition("/")
    if rest and "." in first and any(host.names(first.lower()) for host in rule.hosts):
        return f"a repository is its path alone, and the host is in `hosts`: write {quoted(rest)}"
    return _bare_parameter(name)


def _ref_warning(ref: str, siblings: Sequence[str]) -> str | None:
    below = f"{ref[:-1]}/**"
    if _BRANCH_PREFIX.fullmatch(ref) and {below, f"{ref}/**"}.isdisjoint(siblings):
        return (
            f"{quoted(ref)} matches {quoted(ref[:-1] + 'x')} but not {quoted(ref[:-1] + '/x')}, "
            f"as * stays within a segment: write {quoted(below)}"
        )
    return _bare_parameter(ref)


def _bare_parameter(text: str) -> str | None:
    if found := _PARAMETER.search(text):
        return f"{quoted(found[0])} matches only that very text: a parameter is ${{{found[1]}}}"
    return None


def _foreign_syntax(path: str) -> str | None:
    if _REGULAR_EXPRESSION.search(path):
        fix = "use * within a segment, ** for any segments, and a list for a choice"
        if path.endswith("/.*") and not _REGULAR_EXPRESSION.search(path[:-3]):
            fix = f"write {quoted(path[:-2] + '**')}"
        return f"{quoted(path)} is not read as a regular expression: {fix}"
    if variable := _ROUTE_VARIABLE.search(path):
        fixed = quoted(_ROUTE_VARIABLE.sub("*", path))
        return f"{quoted(variable[0])} matches only that very text: write {fixed}"
    return _bare_parameter(path)


def _prefix(path: str, siblings: Sequence[PathPattern]) -> str | None:
    directory, _, last = path.rpartition("/")
    # After `**`, it is more likely a file's name, with nothing below it.
    if not last.endswith("*") or not last.strip("*") or directory.endswith("**"):
        return None
    if any(includes_path(each, f"{path}/*") for each in siblings if "**" in each.text):
        return None
    return (
        f"{quoted(path)} does not cover the paths below it, as * stays within a segment: "
        f"write {quoted(path + '/**')}"
    )
