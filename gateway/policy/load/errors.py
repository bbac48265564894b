"""Errors in a policy file, each with its place."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

MOST_PROBLEMS = 200
_LONGEST_QUOTE = 80
TOKEN = re.compile(
    r"\b(?:gh[pousr]_|[sr]k_(?:live|test)_|glpat-|xox[abpr]-)[\w-]{6}"
    r"|\b(?:github_pat_|sk-|AIza)[\w-]{20}|\b(?:hf|npm|gsk)_[A-Za-z0-9]{30}|\bA[KS]IA[A-Z0-9]{16}"
)
"""How the best-known secrets start."""


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


class PolicyError(Exception):
    """A policy that does not load. Its text is one line for each problem."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        found = sorted(set(problems))
        if len(found) > MOST_PROBLEMS:
            cut = found[MOST_PROBLEMS]
            message = f"there are more problems: fix these {MOST_PROBLEMS} and check again"
            found[MOST_PROBLEMS:] = [Problem(cut.file, cut.line, cut.column, message)]
        self.problems = tuple(found)
        super().__init__("\n".join(map(str, found)))


def quoted(text: object) -> str:
    """A value from the file as it can stand in a message: short, and on one line."""
    text = str(text)
    if TOKEN.search(text):
        return "(a text that looks like a secret)"
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or failing that some of them."""
    names = list(valid)[:MOST_PROBLEMS]
    if near := get_close_matches(name[:_LONGEST_QUOTE].lower(), names, n=1):
        return f"did you mean {quoted(near[0])}?"
    return f"use one of {', '.join(names[:16])}" if names else "there is none to choose from"
