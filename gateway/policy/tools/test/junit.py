"""Test results as JUnit XML, in the shape that CI systems read."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gateway.policy.tools.test.runner import PolicyTestResult

# XML 1.0 cannot hold most of these even as references, and the rest would steer a terminal.
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(results: Sequence[PolicyTestResult]) -> bytes:
    root = Element("testsuites", {"name": "gateway policy test", **_counts(results)})
    for file, group in groupby(results, key=lambda result: result.policy):
        members = list(group)
        suite = SubElement(root, "testsuite", {"name": _text(file), **_counts(members)})
        for result in members:
            _add_case(suite, result)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_case(suite: Element, result: PolicyTestResult) -> None:
    names = {"classname": result.policy, "name": result.name, "file": result.file}
    attributes = {key: _text(value) for key, value in names.items()}
    case = SubElement(suite, "testcase", attributes, line=str(result.line))
    if result.outcome != "passed":
        tag = "failure" if result.outcome == "failed" else "error"
        element = SubElement(case, tag, message=_text(result.summary))
        element.text = _text("\n".join(result.report()))


def _counts(results: Sequence[PolicyTestResult]) -> dict[str, str]:
    outcomes = [result.outcome for result in results]
    return {
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("failed")),
        "errors": str(outcomes.count("error")),
    }


def _text(text: str) -> str:
    return _NOT_TEXT.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
