"""JSON that every reader takes the same way (RFC 7493), within bounds. No error quotes it."""

import json
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NoReturn, Self

from gateway.core.http.unicode import normalised

DEEPEST = 128
MOST_VALUES = 500_000
LONGEST_NUMBER = 500
# Folding a key that is not ASCII is slow, and quadratic in a run of combining marks.
LONGEST_FOLDED_KEY = 1024
MOST_FOLDED = 500_000

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_string = json.JSONEncoder(ensure_ascii=False).encode


class Real(float):
    """A number with its spelling, since a float does not keep `1.10` or `1e400`."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def folded(text: str) -> str:
    """One spelling for all that some server takes as the same but for letter case."""
    if text.isascii():
        return text.lower()
    # Java, for one, takes the dotless and the dotted Turkish i for a plain one.
    return normalised("NFD", text.upper().casefold()).replace("i\u0307", "i")


def read(data: bytes) -> Any:
    """Raises ValueError."""
    _check_start(data)
    check_bounds(data)
    value = decoded(
        data,
        object_pairs_hook=Objects().build,
        parse_int=_integer,
        parse_float=_real,
        parse_constant=refuse_constant,
    )
    if b"\\ud" in data or b"\\uD" in data:
        check_surrogates(value)
    return value


def decoded(data: bytes, **hooks: Any) -> Any:
    """Raises ValueError."""
    _check_start(data)
    try:
        return json.loads(data.decode(), **hooks)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"the body is not one JSON value: it breaks at {where}") from None
    except UnicodeDecodeError:
        raise ValueError("the body is not JSON in UTF-8") from None
    except RecursionError:
        raise ValueError("the body's JSON is nested too deep") from None


def well_formed(text: str) -> str:
    """With U+FFFD for half of a surrogate pair, which a model call may hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def write(value: object) -> bytes:
    """Compact JSON, in which each number that `read` gave is spelled as it was."""
    return b"".join([piece.encode(errors="backslashreplace") for piece in pieces(value)])


def pieces(value: object) -> Iterator[str]:
    """What `write` joins."""
    # A stack, since nested generators would pass every piece up through each level.
    waiting = [(iter([("", value)]), "")]
    while waiting:
        members, closing = waiting[-1]
        for before, member in members:
            if isinstance(member, dict):
                yield before + "{"
                keys = [f"{',' if n else ''}{_string(key)}:" for n, key in enumerate(member)]
                waiting.append((zip(keys, member.values(), strict=True), "}"))
                break
            if isinstance(member, list):
                yield before + "["
                commas = ["," if n else "" for n in range(len(member))]
                waiting.append((zip(commas, member, strict=True), "]"))
                break
            yield before + (member.text if isinstance(member, Real) else _string(member))
        else:
            yield closing
            waiting.pop()


def _check_start(data: bytes) -> None:
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) or b"\x00" in data[:4]:
        raise ValueError("the body is not JSON in UTF-8 without a byte order mark")


def check_bounds(data: bytes, most_values: int = MOST_VALUES, deepest: int = DEEPEST) -> None:
    """Measured on the bytes, so that nothing is built for a body that is refused."""
    too_many = f"the body's JSON has more than {most_values:,} values"
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    marks = data.translate(None, _NOT_STRUCTURE)
    if marks.count(b'"') > 4 * most_values:
        raise ValueError(too_many)
    structure = b"".join(marks.split(b'"')[::2])
    changes = structure[: 4 * most_values].translate(_DEPTH_CHANGES, b",")
    if max(accumulate(array("b", changes)), default=0) > deepest:
        raise ValueError(f"the body's JSON is nested more than {deepest} deep")
    # Each value but the outermost follows a comma or an opening bracket.
    if len(structure) > 4 * most_values or sum(map(structure.count, b",[{")) > most_values:
        raise ValueError(too_many)


def check_surrogates(value: object) -> None:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            raise ValueError("the body's JSON has half of a surrogate pair")


class Objects:
    def __init__(self) -> None:
        self._folded = 0

    def build(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if not all(map(str.isascii, found)):
            sizes = [len(key) for key in found if not key.isascii()]
            self._folded += sum(sizes)
            if max(sizes) > LONGEST_FOLDED_KEY or self._folded > MOST_FOLDED:
                raise ValueError("the body's JSON has too much text outside ASCII in its keys")
        # Go takes `Draft` for `draft`, and the last one wins.
        if len(pairs) > 1 and len(set(map(folded, found))) < len(pairs):
            raise ValueError("the body's JSON repeats a key, perhaps in another letter case")
        return found


def number(text: str, *, any_length: bool) -> int | Real:
    if any_length and len(text) > LONGEST_NUMBER:
        return Real(text)
    return _integer(text) if text.lstrip("-").isdigit() else _real(text)


def _real(text: str) -> Real:
    _check_length(text)
    return Real(text)


def _integer(text: str) -> int | Real:
    _check_length(text)
    return Real(text) if text == "-0" else int(text)


def _check_length(number: str) -> None:
    if len(number) > LONGEST_NUMBER:
        raise ValueError(f"the body's JSON has a number of more than {LONGEST_NUMBER} characters")


def refuse_constant(name: str) -> NoReturn:
    raise ValueError("the body has NaN or Infinity, which JSON does not have")
