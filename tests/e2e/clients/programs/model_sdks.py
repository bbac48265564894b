"""Calls a model with one provider's SDK: a tool loop, a stream, and a search that is denied."""

import importlib
import sys

SCHEMA = {"type": "object", "properties": {"no_proxy": {"type": "string"}}}
UNTIDY = {"no_proxy": "a", "NO_PROXY": "b"}
ASKED = [{"role": "user", "content": "Hi"}]
NEW = {"new_option": 1}


def anthropic(sdk):
    messages = sdk.Anthropic().beta.messages
    call = {"type": "tool_use", "id": "t", "name": "env", "input": UNTIDY}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "done"}
    turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    asked = {"model": "m", "messages": ASKED + turns}
    tools = [{"name": "env", "input_schema": SCHEMA}]
    yield messages.count_tokens(**asked).input_tokens
    yield messages.create(**asked, max_tokens=9, tools=tools, extra_body=NEW).content[0].text
    messages.create(**asked, max_tokens=9, tools=[{"type": "web_search_20250305"}])


def openai(sdk):
    client = sdk.OpenAI()
    tools = [{"type": "function", "name": "env", "parameters": SCHEMA}]
    yield client.responses.input_tokens.count(model="m", input=ASKED).input_tokens
    yield client.responses.create(model="m", input=ASKED, tools=tools, extra_body=NEW).output_text
    yield client.responses.compact(model="m", input=ASKED).output[0].content[0].text
    for chunk in client.chat.completions.create(model="m", messages=ASKED, stream=True):
        yield chunk.choices[0].delta.content
    client.responses.create(model="m", input=ASKED, tools=[{"type": "web_search"}])


def gemini(sdk):
    client = sdk.Client()
    call = {"role": "model", "parts": [{"function_call": {"name": "env", "args": UNTIDY}}]}
    result = {"role": "user", "parts": [{"function_response": {"name": "env", "response": UNTIDY}}]}
    asked = {"model": "m", "contents": [call, result]}
    config = {
        "tools": [{"function_declarations": [{"name": "env", "parameters_json_schema": SCHEMA}]}],
        "system_instruction": "Be brief.",
        "http_options": {"extra_body": NEW},
    }
    yield client.models.count_tokens(**asked).total_tokens
    yield client.models.generate_content(**asked, config=config).text
    yield from (chunk.text for chunk in client.models.generate_content_stream(**asked))
    client.models.generate_content(**asked, config={"tools": [{"google_search": {}}]})


def bedrock(sdk):
    client = sdk.client("bedrock-runtime", region_name="us-east-1")
    call = {"toolUse": {"toolUseId": "t", "name": "env", "input": UNTIDY}}
    arn = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc"
    asked = {"modelId": arn, "messages": [{"role": "assistant", "content": [call]}]}
    claude = {"modelId": "anthropic.m-v1:0", "contentType": "application/json"}
    counted = {"invokeModel": {"body": b'{"messages": []}'}}
    yield client.count_tokens(modelId=claude["modelId"], input=counted)["inputTokens"]
    yield client.converse(**asked)["output"]["message"]["content"][0]["text"]
    for event in client.converse_stream(**asked)["stream"]:
        yield event["contentBlockDelta"]["delta"]["text"]
    yield (
        client.invoke_model(**claude, body='{"messages": [], "new_option": 1}')["body"]
        .read()
        .decode()
    )
    client.converse(**asked, toolConfig={"tools": [{"systemTool": {"name": "nova_grounding"}}]})


CALLS = {"anthropic": anthropic, "openai": openai, "google.genai": gemini, "boto3": bedrock}

for answer in CALLS[sys.argv[1]](importlib.import_module(sys.argv[1])):
    print(answer)
