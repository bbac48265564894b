"""The values that each field of `request` may have to some server, for a `when` expression.

A request is read as it was sent, and again as a lenient server would. That server takes `/ADMIN`
for `/admin` and `Force` for `force`, so the lenient views are spelled the way the expression
spells them. An ordinary request has just one view. Any method may raise ValueError.
"""

import re
from collections.abc import Callable, Iterable
from http import HTTPMethod
from typing import Any
from urllib.parse import unquote

from gateway.core.formats import forms
from gateway.core.formats.json_body import folded, well_formed
from gateway.core.http.paths import fully_decoded
from gateway.policy.eval.expression import Expression
from gateway.policy.eval.field_names import FormKey, form_key, json_key
from gateway.policy.eval.views import RequestViews, header_key

# Respelling is slow. Once a map's values are over the first size together, only short ones are.
_ALL_RESPELLED = 128 * 1024
_SHORT = 32
_LONGEST_NORMALISED = 1024  # It is quadratic in a run of combining marks.
# The evaluator ends a string at NUL. One view has this in its place, and another ends there.
_FOR_NUL = "\ufffd"
_WORD = re.compile(r"\[[^\]]*\]|\\.|([^\W_]+)")  # Not a pattern's classes and escapes.
_ENCODED_SLASH = re.compile(r"%2[fF]")
_PATH_PARAMETERS = re.compile(r";[^/]*")
_PATH_END = re.compile(r"[?#\x00]")
_SNAKE = re.compile(r"_([a-z0-9])")
_WHITESPACE = "".join(map(chr, range(0x21)))


def _camel_case(key: str) -> str:
    return _SNAKE.sub(lambda match: match[1].upper(), key)


class CelRequest:
    def __init__(self, expression: Expression) -> None:
        self._reads = expression.reads
        self._names = expression.names
        self._literals = expression.literals
        self._form_names: dict[str, dict[str, dict[str, FormKey]]] = {}
        self._by_folded = {folded(text): text for text in reversed(self._literals)}
        # "POST" in an expression says nothing of how the path /posts is spelled.
        texts = [text for text in self._literals if text not in HTTPMethod.__members__]
        words = {word for text in texts for word in _WORD.findall(text)}
        words.update(text for text in texts if len(text) <= _LONGEST_NORMALISED)
        self._words = sorted([w for w in words if w.lower() != w.upper()], key=_longest)
        # A lone letter would be found all over, so it counts only at the start of a word.
        patterns = [
            f"({re.escape(w)})" if len(w) > 1 else rf"(?<![^\W_])({w})" for w in self._words
        ]
        self._any_word = re.compile("|".join(patterns), re.IGNORECASE)

    def of(self, field: str, views: RequestViews) -> list[Any]:
        request = views.request
        match field:
            case "method":
                return sorted(views.methods)
            case "host":
                return [request.host]
            case "path":
                return self._paths(request.path)
            case "headers":
                return self._headers(views)
            case "query":
                return self._form("query", request.query or "", views.form_keys)
            case "form":
                text = views.body.form_text
                self._check_not_elsewhere("form", views)
                return self._form("form", text, views.form_keys)
            case _:
                value = views.body.json
                self._check_not_elsewhere("json", views)
                return self._json(value)

    def _paths(self, sent: str) -> list[str]:
        parts = _ENCODED_SLASH.split(sent)
        plain = "%2F".join([unquote(part.encode("latin-1")) for part in parts])
        paths = [plain]
        decoded = fully_decoded(sent)
        for path in _distinct([decoded, _PATH_END.split(decoded, 1)[0]]):
            segments = [s.strip(_WHITESPACE) for s in _PATH_PARAMETERS.sub("", path).split("/")]
            bare = "/" + "/".join(filter(None, segments))
            paths += [path, self._with_slash_as_named(bare, slash=not segments[-1])]
        spelled = [each for path in _distinct(paths) for each in (path, self._recased(path))]
        return _distinct([path.replace("\x00", _FOR_NUL) for path in spelled])

    def _with_slash_as_named(self, bare: str, *, slash: bool) -> str:
        longer = folded(bare) + "/"
        asked = (t for t in self._by_folded if t.endswith(("/", "/$")))
        if slash and bare != "/" and any(t.endswith("$") or longer.endswith(t) for t in asked):
            return bare + "/"
        return bare + "/" if longer in self._by_folded else bare

    def _recased(self, text: str) -> str:
        def as_named(match: re.Match[str]) -> str:
            return match[0] if match[0] in self._words else self._words[(match.lastindex or 1) - 1]

        return self._any_word.sub(as_named, text) if self._words else text

    def _lenient_value(self, value: str, longest: int) -> str:
        value = value.partition("\x00")[0]
        if value in self._literals:
            return value
        if len(value) > longest:
            return value.strip(_WHITESPACE)
        loose = value.lower()
        if len(value) <= _LONGEST_NORMALISED:
            loose = folded(fully_decoded(value.encode().decode("latin-1")))
        members = {loose, *loose.split(","), loose.partition(";")[0]}
        named = {
            self._by_folded.get(member.strip(_WHITESPACE + '"')) for member in members if member
        }
        texts = [text for text in named if text]
        if len(texts) > 1:
            raise ValueError(
                "a value that the rule reads is a list, which servers read differently"
            )
        return texts[0] if texts else self._recased(value)

    def _headers(self, views: RequestViews) -> list[dict[str, str]]:
        keys = self._reads["headers"]
        named = {header_key(name): name for name in (self._names if keys is None else keys)}
        if keys is not None and len(named) < len(keys):
            raise ValueError("the rule spells one header's name in two ways")
        plain, renamed = {}, {}
        for key, fields in views.headers.items():
            if keys is not None and key not in named:
                continue
            if len({value for _, value in fields}) > 1:
                raise ValueError("a header that the rule reads is repeated")
            value = fields[0][1].encode("latin-1").decode(errors="replace")
            spelling = named.get(key, key)
            for name, _ in fields:
                plain[spelling if name == spelling.lower() else name] = value
            renamed[spelling] = value
        return self._with_lenient_values([plain, renamed])

    def _named_in(self, field: str) -> dict[str, dict[str, FormKey]]:
        """The expression's names for the keys of a query or a form, by `form_key`."""
        if field not in self._form_names:
            keys = self._reads[field]
            named: dict[str, dict[str, FormKey]] = {}
            for name in self._names if keys is None else sorted(keys):
                key = FormKey(name)
                named.setdefault(key.key, {})[name] = key
            self._form_names[field] = named
        return self._form_names[field]

    def _form(self, field: str, text: str, known: dict[str, str]) -> list[dict[str, str]]:
        keys, named = self._reads[field], self._named_in(field)
        found = []
        for split in _distinct([text, text.replace(";", "&")]):
            plain: dict[str, str] = {}
            renamed: dict[str, str] = {}
            for sent_name, sent_value in forms.pairs(split):
                meant = []
                if named:
                    if sent_name not in known:
                        known[sent_name] = form_key(sent_name)
                    if alike := named.get(known[sent_name]):
                        meant = [name for name, key in alike.items() if key.may_be(sent_name)]
                if keys is not None and not meant:
                    continue
                name, value = forms.decoded(sent_name), forms.decoded(sent_value)
                name = name.replace("\x00", _FOR_NUL)
                plain[name] = value
                for spelling in (meant[:1] or [name]) if keys is None else meant:
                    if renamed.setdefault(spelling, value) != value:
                        raise ValueError(f"a key of the {field} that the rule reads is repeated")
            found += [plain, renamed]
        return self._with_lenient_values(found)

    def _with_lenient_values(self, maps: list[dict[str, str]]) -> list[dict[str, str]]:
        found = []
        for pairs in _distinct(maps):
            found.append({name: value.replace("\x00", _FOR_NUL) for name, value in pairs.items()})
            longest = _SHORT if sum(map(len, pairs.values())) > _ALL_RESPELLED else _ALL_RESPELLED
            lenient = {v: self._lenient_value(v, longest) for v in dict.fromkeys(pairs.values())}
            found.append({name: lenient[value] for name, value in pairs.items()})
        return _distinct(found)

    def _check_not_elsewhere(self, field: str, views: RequestViews) -> None:
        """Rails, for one, merges the query over the body."""
        body, keys = views.body, self._reads[field]
        if field == "json" and views.request.query and not body.is_labelled_json:
            raise ValueError(
                "a server could ignore the body and act on the query: send it with "
                "Content-Type: application/json"
            )
        read = {json_key(key) for key in (self._names if keys is None else keys)}
        if not read.isdisjoint(map(json_key, views.query)):
            raise ValueError("a field that the rule reads in the body is also in the query")
        if field == "form" and body.codings:
            # Most servers ignore Content-Encoding, and a gzip header can hold any text.
            raw = forms.pairs(forms.read(body.data).replace(";", "&"))
            if not read.isdisjoint(form_key(name) for name, _ in raw):
                raise ValueError("a server could find fields in the form without decoding it")

    def _json(self, value: Any) -> list[Any]:
        keys = self._reads["json"]
        if keys is not None and isinstance(value, dict):
            read = {json_key(key) for key in keys}
            value = {key: member for key, member in value.items() if json_key(key) in read}
        plain = _JsonView({}, cut=False)
        found = [plain.of(value)]
        renamings = _distinct([{}, *self._renamings(plain.keys)])
        for cut in (False, True) if plain.has_nul else (False,):
            for renaming in renamings:
                if cut or renaming:
                    found.append(_JsonView(renaming, cut=cut).of(value))
        return found

    def _renamings(self, keys: set[str]) -> Iterable[dict[str, str]]:
        """For each kind of lenient decoder, the keys that it takes for one in the expression."""
        named = {json_key(name) for name in self._names}
        keys = {key for key in keys if json_key(key) in named}
        kinds: list[Callable[[str], str]] = [folded, _camel_case, json_key]
        for kind in kinds:
            # Both ways round, for an expression that has `force` and also "Force".
            for names in (self._names, self._names[::-1]):
                spelled = {kind(name): name for name in names}
                yield {k: spelled[kind(k)] for k in keys if spelled.get(kind(k), k) != k}


class _JsonView:
    """A copy in the evaluator's types. It takes one frame for each level of nesting."""

    def __init__(self, renaming: dict[str, str], *, cut: bool) -> None:
        self._renaming = renaming
        self._cut = cut
        self.keys: set[str] = set()
        self.has_nul = False

    def of(self, value: Any) -> Any:
        if isinstance(value, str):
            value = well_formed(value)
            if "\x00" not in value:
                return value
            self.has_nul = True
            return value.partition("\x00")[0] if self._cut else value.replace("\x00", _FOR_NUL)
        if isinstance(value, dict):
            self.keys.update(value)
            copy = {self.of(self._renaming.get(k, k)): self.of(v) for k, v in value.items()}
            if len(copy) < len(value):
                raise ValueError("the body's JSON has one key in two spellings")
            return copy
        if isinstance(value, list):
            return [self.of(member) for member in value]
        if isinstance(value, float):
            return float(value)
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            return float(str(value))  # Through text, a huge one becomes infinity and not an error.
        return value


def _longest(word: str) -> tuple[int, str]:
    return -len(word), word.swapcase()


def _distinct[T](values: Iterable[T]) -> list[T]:
    found: list[T] = []
    for value in values:
        if value not in found:
            found.append(value)
    return found
