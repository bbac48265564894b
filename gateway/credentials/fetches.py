"""How often secrets were fetched, by kind of source. A credential's name is no part of it."""

from collections import Counter
from typing import get_args

from gateway.policy.eval.credential import Source

type Fetches = Counter[tuple[str, str]]
"""By kind, and by `ok` or `failed`."""

_SPELLINGS = {"GitHubApp": "github_app"}


def kind_of(source: type) -> str:
    """As a policy spells it."""
    name = source.__name__.removesuffix("Source")
    return _SPELLINGS.get(name, name.lower())


KINDS = tuple(map(kind_of, get_args(Source.__value__)))
