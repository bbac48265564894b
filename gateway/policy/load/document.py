"""From a file's bytes to plain values that remember their places.

Every scalar stays the text that was written. YAML's own typing would turn `no` into false, `010`
into 8 and `1:30` into 90, and so change a pattern without a word. Where a value becomes JSON, a
`Bare` one has JSON's type.
"""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import yaml

from gateway.core.text import decode_text
from gateway.policy.load.errors import PolicyError, Problem, quoted

type Place = tuple[int, int]
type Location = Sequence[str | int]
type Value = Mapping | Items | str | None

_DEEPEST = 32
_TOO_DEEP = f"values are nested more than {_DEEPEST} deep: check the brackets and aliases"
MOST_VALUES = 500_000
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BARE = re.compile(
    r"true|True|TRUE|false|False|FALSE|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
)
_NOT_YAML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_TRIPS = (
    (re.compile(r"^```"), "take out the Markdown fence"),
    (re.compile(r"\$\{|\{secret\}"), "put a value that holds braces in quotes"),
    (re.compile(r"(?:^|[\s\[{,])\*"), 'put a value that starts with * in quotes: "*.example.com"'),
    (re.compile(r"(?:^|[\s\[{,])[!@%`]"), "put a value that starts with !, @, % or ` in quotes"),
    (re.compile(r"\[[0-9a-fA-F]*:"), 'put an IPv6 address in quotes: "[2001:db8::1]:443"'),
    (re.compile(r"^ *\t"), "indent with spaces, not tabs"),
)


class Bare(str):
    """A flag or a number, written without quotes."""

    __slots__ = ()


class Mapping(dict[str, Value]):
    __slots__ = ("places",)
    places: dict[str, tuple[Place, Place]]
    """Of each key, and of its value."""


class Items(list[Value]):
    __slots__ = ("places",)
    places: list[Place]


def decode(data: bytes, file: str) -> str:
    """The text of a file, with `\\n` for each line break."""
    try:
        text = decode_text(data).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        message = "this is not UTF-8 or UTF-16 text: save the file as UTF-8"
    else:
        control = _NOT_YAML.search(text)
        if control is None:
            return text
        before = text[: control.start()]
        message = f"take out the control character U+{ord(control[0]):04X}"
        if control[0] == "\0":
            message += ". If this is UTF-32, or UTF-16 without a BOM, save the file as UTF-8"
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    raise PolicyError([Problem(file, line, column, message)])


class Document:
    """Raises PolicyError if the text cannot be read. Lesser errors are left in `problems`."""

    def __init__(self, text: str, file: str, size_limit: int) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self._size_limit = size_limit
        self.size = self.count = self._deepest = 0
        self.substitutions = 0
        """How many `${` it has, with its aliases expanded."""
        self._anchors: dict[str, tuple[Value, int, int, int, int]] = {}
        # Events, not PyYAML's composer, which recurses in C and cannot be stopped at a depth.
        self._parser: Any = yaml.CSafeLoader(text)
        try:
            self.root = self._read_root()
        except yaml.MarkedYAMLError as error:
            self._refuse_syntax(error, text)
        finally:
            self._parser.dispose()

    def problem(self, location: Location, message: str, *, at_key: bool = False) -> Problem:
        """A problem at the value to which these keys and indexes lead, or as near as they do."""
        value = self.root
        key_place = place = (1, 1)
        for step in location:
            if isinstance(value, Mapping) and isinstance(step, str) and step in value:
                (key_place, place), value = value.places[step], value[step]
            elif isinstance(value, Items) and isinstance(step, int) and step < len(value):
                key_place = place = value.places[step]
                value = value[step]
            elif step != 0:  # A single value stands for a list of one.
                break
        return Problem(self.file, *(key_place if at_key or value is None else place), message)

    def _read_root(self) -> Value:
        self._parser.get_event()
        if isinstance(self._parser.get_event(), yaml.StreamEndEvent):
            return None
        root = self._read(self._parser.get_event(), 0)
        self._parser.get_event()
        event = self._parser.get_event()
        if not isinstance(event, yaml.StreamEndEvent):
            self._refuse(_place(event), "a policy is one YAML document: take out this `---`")
        return root

    def _read(self, event: Any, depth: int) -> Value:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = (
                    f"YAML reads {quoted(f'*{event.anchor}')} as an alias, and it has no anchor"
                )
                self._refuse(_place(event), f"{message}: put a pattern in quotes")
            value, size, count, height, substitutions = self._anchors[str(event.anchor)]
            self.substitutions += substitutions
            self._charge(event, size, count, depth + height)
            return value
        if event.tag is not None:
            message = f"YAML reads {quoted(event.tag)} as a tag: put the value in quotes"
            self._note(_place(event), message)
        size, count, deepest, substitutions = (
            self.size,
            self.count,
            self._deepest,
            self.substitutions,
        )
        self._deepest = depth
        if isinstance(event, yaml.ScalarEvent):
            self._charge(event, len(event.value) + 1, 1, depth)
            value = event.value
            self.substitutions += event.value.count("${")
            if not event.style and value in _NULLS:
                value = None
            elif not event.style and _BARE.fullmatch(event.value):
                value = Bare(value)
        else:
            self._charge(event, 1, 1, depth)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            value = self._read_mapping(depth + 1) if is_mapping else self._read_items(depth + 1)
        if event.anchor is not None:
            cost = (self.size - size, self.count - count, self._deepest - depth)
            self._anchors[event.anchor] = (value, *cost, self.substitutions - substitutions)
        self._deepest = max(deepest, self._deepest)
        return value

    def _read_items(self, depth: int) -> Items:
        items = Items()
        items.places = []
        while not isinstance(event := self._parser.get_event(), yaml.SequenceEndEvent):
            items.places.append(_place(event))
            items.append(self._read(event, depth))
        return items

    def _read_mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        mapping.places = {}
        while not isinstance(event := self._parser.get_event(), yaml.MappingEndEvent):
            key, key_place = self._read(event, depth), _place(event)
            event = self._parser.get_event()
            value = self._read(event, depth)
            if not isinstance(key, str):
                self._note(key_place, "a key must be text: put it in quotes")
            elif key == "<<":
                self._note(key_place, "merge keys (<<) are not supported: write the keys out")
            elif key in mapping:
                first = mapping.places[key][0][0]
                message = f"repeated key {quoted(key)}, first on line {first}: make the two one"
                self._note(key_place, message)
            else:
                mapping[str(key)] = value
                mapping.places[key] = (key_place, _place(event))
        return mapping

    def _charge(self, event: Any, size: int, count: int, depth: int) -> None:
        self.size += size
        self.count += count
        if depth > self._deepest:
            self._deepest = depth
        if depth > _DEEPEST:
            self._refuse(_place(event), _TOO_DEEP)
        if self.size > self._size_limit or self.count > MOST_VALUES:
            self._refuse(
                _place(event),
                f"with its aliases expanded the policy is larger than {self._size_limit} bytes "
                f"or {MOST_VALUES} values: make it smaller",
            )

    def _refuse_syntax(self, error: yaml.MarkedYAMLError, text: str) -> NoReturn:
        mark = error.problem_mark
        line, column = (mark.line, mark.column) if mark else (0, 0)
        if "nesting depth" in str(error.problem):  # Newer releases of libyaml notice it first.
            self._refuse((line + 1, column + 1), _TOO_DEEP)
        source = "".join(text.split("\n", line + 1)[line : line + 1])
        unquoted = _QUOTED.sub("", source[max(0, column - 200) : column + 200])
        fallback = "check the indentation, brackets and quotes up to here"
        if "\xa0" in text:  # YAML often trips only on a later line.
            fallback += ", and replace any no-break space (U+00A0)"
        hint = next((hint for trip, hint in _TRIPS if trip.search(unquoted)), fallback)
        self._refuse((line + 1, column + 1), f"not valid YAML ({error.problem}): {hint}")

    def _note(self, place: Place, message: str) -> None:
        self.problems.append(Problem(self.file, *place, message))

    def _refuse(self, place: Place, message: str) -> NoReturn:
        self._note(place, message)
        raise PolicyError(self.problems) from None


def _place(event: Any) -> Place:
    return event.start_mark.line + 1, event.start_mark.column + 1
