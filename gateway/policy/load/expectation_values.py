"""The kinds of value that an entry of `tests` takes: a request, and what is expected of it."""

from typing import Annotated, Any, Literal

from pydantic import PlainValidator

from gateway.core.http.canonical import from_url
from gateway.core.values import Reason
from gateway.policy.eval.git import pushed
from gateway.policy.load.validation import any_text, checked
from gateway.policy.load.values import METHOD, among, as_json, tried


def _body(value: object) -> object:
    return as_json(value) if isinstance(value, list | dict) else any_text(value)


def _request(value: object) -> tuple[str, str]:
    words = any_text(value).split()
    if len(words) != 2 or not METHOD.fullmatch(words[0]):
        raise ValueError("write a method and a URL, as in GET https://example.com/")
    from_url(words[0], words[1])
    return words[0].upper(), words[1]


TestRequest = Annotated[tuple[str, str], PlainValidator(_request, json_schema_input_type=str)]
TestBody = Annotated[Any, PlainValidator(_body, json_schema_input_type=Any)]
TestRef = Annotated[str, checked(tried(pushed))]
TestValue = Annotated[Any, PlainValidator(lambda v: as_json(v), json_schema_input_type=Any)]
type _Verdict = Literal["allow", "deny", "require_approval"]
Verdict = Annotated[
    _Verdict, checked(among("allow", "deny", "require_approval"), written_as=_Verdict)
]
ReasonCode = Annotated[str, checked(among(*map(str, Reason)))]
