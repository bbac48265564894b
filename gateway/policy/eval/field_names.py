"""Fields as `narrow` and `record` name them, and which other spellings may mean the same field."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Self

from gateway.core.formats.json_body import DEEPEST, folded
from gateway.core.http.fields import TOKEN
from gateway.core.http.identity import is_login
from gateway.policy.eval.globs import as_sent
from gateway.policy.eval.views import header_key, query_key, subscripts

EACH = "*"
"""As a step of a JSON path: every element of an array."""

_LONGEST_NAME = 128
_PLACES = ("json", "form", "query", "headers")
_DOT = re.compile(r"(?<!\\)\.")
_BETWEEN_WORDS = re.compile(r"(?<=[^_-])[_-](?=[^_-])")


@dataclass(frozen=True, slots=True)
class FieldName:
    text: str
    place: str
    steps: tuple[str, ...]
    """The keys that lead to it. Only in JSON can there be more than one."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        place, _, name = text.partition(".")
        if place not in _PLACES or not name:
            near = get_close_matches(place.lower(), _PLACES, 1)
            example = f"{near[0]}.{name or 'NAME'}" if near else f"json.{text}"
            raise ValueError(
                f"{text} names no field: start with json., form., query. or headers., "
                f"as in {example}"
            )
        if place == "headers":
            if not TOKEN.fullmatch(name.encode()) or EACH in name:
                raise ValueError(f"{text}: expected one header's name, such as headers.x-team")
            if is_login(header_key(name).encode()):
                raise ValueError(
                    f"{text} carries an identity, so it is never recorded or narrowed: "
                    "use credential to set it, or anonymous: false to pass it on"
                )
        if place != "json":
            if name == EACH:
                raise ValueError(f"{text}: name each key, since * is no wildcard here")
            return cls(text, place, (name,))
        steps = tuple([step.replace("\\.", ".") for step in _DOT.split(name)])
        if not all(steps) or len(steps) > DEEPEST or any(s.endswith("]") for s in steps):
            raise ValueError(
                f"{text}: write keys with dots between them, and * for every element of an "
                "array, as in json.tools.*.name"
            )
        return cls(text, place, steps)

    @property
    def name(self) -> str:
        return self.steps[0]


def json_key(key: str) -> str:
    """One name for the keys that some decoder takes as the same.

    Go ignores letter case, protobuf takes `maxTokens` for `max_tokens`, and C stops at NUL.
    """
    key = folded(key.partition("\x00")[0])
    if key.isalnum():
        return key
    # The pattern is slow, and no policy names a key this long.
    return _BETWEEN_WORDS.sub("", key) if len(key) <= _LONGEST_NAME else key


@lru_cache(maxsize=4)  # Each name is compared with several of the policy's in turn.
def form_key(sent: str) -> str:
    """`json_key` for a name in a query or a form, as it was sent."""
    return json_key(query_key(sent))


class FormKey:
    """A policy's name for a key of a query or a form."""

    def __init__(self, name: str) -> None:
        sent = as_sent(name).replace("%", "%25")
        self.key = form_key(sent)
        self._subscripts = subscripts(sent)

    def may_be(self, sent: str) -> bool:
        # `page[size]` and `page[number]` are two keys, but plain `page` may stand for either.
        return form_key(sent) == self.key and (
            not self._subscripts or all(map(str.__eq__, self._subscripts, subscripts(sent)))
        )
