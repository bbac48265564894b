"""Our tables against the providers' own: each request that an SDK can describe is known.

After an SDK's upgrade, a failure here names the field or type to judge and add.
"""

import json
import re
from functools import cache
from types import UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

import botocore.session
import pytest
from anthropic.types import message_count_tokens_params, message_create_params
from anthropic.types.beta import message_count_tokens_params as beta_count_tokens_params
from anthropic.types.beta import message_create_params as beta_message_params
from google.genai import types as genai
from openai.types.beta import response_create_params as beta_response_params
from openai.types.chat import completion_create_params
from openai.types.responses import (
    input_token_count_params,
    response_compact_params,
    response_create_params,
)
from pydantic.alias_generators import to_camel
from typing_extensions import get_type_hints, is_typeddict

from gateway.core.formats.models import endpoint

HEADERS = {"betas", "user_profile_id", "workspace_id"}
REFERENCE = re.compile(r"(^|_)(url|file_id|file_ids)$")
# These only report what was found, or what the client itself did.
REPORTS = {"citations", "annotations", "tabs", "state_changes"}
DISCRIMINATORS = ("type", "execution", "name")
hints = cache(get_type_hints)


def read(path, body):
    return endpoint(path).read(json.dumps(body).encode())


def examples(kind, within=()):
    """Pairs of a value and the keys down to what it shows: one for each member at each place."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        yield from examples(arguments[0], within)
    elif origin in (Union, UnionType):
        for each in arguments:
            yield from examples(each, within)
    elif origin is Literal:
        yield from ((value, ()) for value in arguments)
    elif is_typeddict(kind):
        if kind not in within:
            yield from examples_of_object(hints(kind), (*within, kind))
    elif arguments and origin is not dict:
        yield from (([value], keys) for value, keys in examples(arguments[0], within))
    elif kind is str:
        yield "https://example.org/", ()


def examples_of_object(members, within):
    named = {
        key: next(examples(members[key]), [None])[0] for key in DISCRIMINATORS if key in members
    }
    yield named, ()
    for key, kind in members.items():
        if key not in HEADERS | {"cache_control"}:
            for value, keys in examples(kind, within):
                yield named | {key: value}, (key, *keys)


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("/v1/messages", message_create_params.MessageCreateParamsStreaming),
        ("/v1/messages", beta_message_params.MessageCreateParamsStreaming),
        ("/v1/messages/count_tokens", message_count_tokens_params.MessageCountTokensParams),
        ("/v1/messages/count_tokens", beta_count_tokens_params.MessageCountTokensParams),
        ("/v1/responses", response_create_params.ResponseCreateParamsStreaming),
        ("/v1/responses", beta_response_params.ResponseCreateParamsStreaming),
        ("/v1/responses/compact", response_compact_params.ResponseCompactParams),
        ("/v1/responses/input_tokens", input_token_count_params.InputTokenCountParams),
        ("/v1/chat/completions", completion_create_params.CompletionCreateParamsStreaming),
    ],
)
def test_every_type_is_known_and_every_url_or_file_needs_a_server_tool(path, params):
    assert read(path, dict.fromkeys(hints(params).keys() - HEADERS)).unknown_fields == ()
    unknown, unnoticed, references = set(), set(), 0
    for body, keys in examples(params):
        call = read(path, body)
        unknown.add(call.unknown)
        if keys and REFERENCE.search(keys[-1]) and REPORTS.isdisjoint(keys):
            references += 1
            if not call.server_tools and f'"{keys[-1]}": "https:' in json.dumps(body):
                unnoticed.add(json.dumps(body))
    assert references
    assert unknown == {None}
    assert unnoticed == set()


@pytest.mark.parametrize("spelled", [str, to_camel])
def test_every_part_and_tool_of_gemini_is_known(spelled):
    def call(body):
        return read("/v1beta/models/m:generateContent", body)

    def members(model):
        return dict.fromkeys(map(spelled, model.model_fields))

    response = {"functionResponse": {"parts": [members(genai.FunctionResponsePart)]}}
    file = {"fileData": members(genai.FileData)}
    tools = [members(genai.Tool), {"retrieval": members(genai.Retrieval)}]
    body = {"contents": [{"parts": [members(genai.Part), response, file]}], "tools": tools}
    assert call(body).unknown is None

    # The SDK puts the rest of its configuration under generationConfig, or keeps it.
    elsewhere = genai.GenerationConfig.model_fields.keys() | {
        *("http_options", "should_return_http_response", "automatic_function_calling"),
        *("image_config", "generation_output_config", "automatic_continuation"),
    }
    top = genai.GenerateContentConfig.model_fields.keys() - elsewhere
    assert call(dict.fromkeys(map(spelled, top))).unknown_fields == ()


def members_of(shape):
    """One example for each member at each place of a botocore shape."""
    if shape.type_name == "list":
        yield from ([each] for each in members_of(shape.member))
    elif shape.type_name == "structure" and shape.members:
        for key, member in shape.members.items():
            if "location" not in member.serialization:
                yield from ({key: each} for each in members_of(member))
    else:
        yield None


@pytest.mark.parametrize("name", ["Converse", "ConverseStream", "CountTokens"])
def test_every_member_of_converse_is_known_and_s3_needs_a_server_tool(name):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    operation = service.operation_model(name)
    bodies = list(members_of(operation.input_shape))
    assert any("s3Location" in str(body) for body in bodies)
    for body in bodies:
        call = read(operation.http["requestUri"].format(modelId="m"), body)
        assert call.unknown_fields == ()
        assert call.unknown is None or "systemTool.name is absent" in call.unknown
        assert bool(call.server_tools) == ("s3Location" in str(body))
