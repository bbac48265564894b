"""Findings as SARIF 2.1.0, with the properties that GitHub code scanning requires."""

import os
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from gateway.policy.tools.check.findings import Code, Finding

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_CODES = list(Code)


def sarif(findings: Iterable[Finding], root: Path) -> dict[str, object]:
    """Files below `root` are named relative to it, which is how code scanning finds them."""
    driver = {
        "name": "Sandbox Gateway",
        "version": version("sandbox-gateway"),
        "rules": [_rule(code) for code in _CODES],
    }
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, root) for finding in findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(code: Code) -> dict[str, object]:
    return {
        "id": code.value,
        "shortDescription": {"text": code.summary},
        "fullDescription": {"text": f"{code.summary} {code.advice}"},
        "help": {"text": code.advice},
        "defaultConfiguration": {"level": code.level},
    }


def _result(finding: Finding, root: Path) -> dict[str, object]:
    at = finding.problem
    region = {
        "startLine": at.line,
        "startColumn": at.column,
        "endLine": at.line,
        "endColumn": at.column + 1,
    }
    place = {"artifactLocation": {"uri": _uri(at.file, root)}, "region": region}
    return {
        "ruleId": finding.code.value,
        "ruleIndex": _CODES.index(finding.code),
        "level": finding.code.level,
        "message": {"text": _plain(at.message)},
        "locations": [{"physicalLocation": place}],
    }


def _plain(text: str) -> str:
    """A viewer takes `[a](b)` for a link (SARIF, 3.11.6) and `{0}` for an argument (3.11.5)."""
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return re.sub(r"\{\d+\}", r"{\g<0>}", text)


def _uri(file: str, root: Path) -> str:
    path = Path(os.path.normpath(root / file))
    if path.is_relative_to(root):
        return quote(os.fsencode(path.relative_to(root)))
    return path.as_uri()
