"""Real boto3, against a stand-in that writes Bedrock's event stream."""

import json
import threading

from tests.e2e.kit.eventstream import CONTENT_TYPE, message
from tests.e2e.sources.aws import USER
from tests.e2e.sources.seaweed import client

POLICY = """
version: 1
credentials:
  aws:
    hosts: api.example.com
    source: {aws: {access_key_id: {env: KEY_ID}, secret_access_key: {env: KEY}}}
    inject: {aws_sigv4: {region: eu-west-1, service: bedrock}}
allow:
  - {hosts: api.example.com, credential: aws}
"""


def test_each_event_of_converse_stream_arrives_before_the_next_is_sent(serve, tls_upstream):
    texts = ["one", f"the key is {USER.secret}", "three"]
    was_read = threading.Semaphore(0)

    def stream(wire, request):
        wire.read_body(request)
        wire.respond(200, {"Content-Type": CONTENT_TYPE})
        for text in texts:
            delta = {"contentBlockIndex": 0, "delta": {"text": text}}
            wire.write(message("contentBlockDelta", json.dumps(delta).encode()))
            if not was_read.acquire(timeout=30):
                return wire.reset()
        return wire.end()

    tls_upstream.script(stream, "/model/streamer/converse-stream")
    environ = {"KEY_ID": USER.key_id, "KEY": USER.secret}
    env = serve(POLICY, routes={"api.example.com:443": tls_upstream}, environ=environ).env()
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_CA_BUNDLE", "HTTPS_PROXY")
    bedrock = client("bedrock-runtime", "https://api.example.com", *(env[name] for name in names))
    asked = [{"role": "user", "content": [{"text": "Count."}]}]
    got = []
    for event in bedrock.converse_stream(modelId="streamer", messages=asked)["stream"]:
        got.append(event["contentBlockDelta"]["delta"]["text"])
        was_read.release()
    assert got == [text.replace(USER.secret, "*" * len(USER.secret)) for text in texts]
