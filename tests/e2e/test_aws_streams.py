"""Real boto3, against stand-ins for Bedrock's event stream and for S3's checksums."""

import gzip
import json
import random
import threading
from base64 import b64encode
from zlib import crc32

import pytest
from botocore.httpchecksum import StreamingChecksumBody

from tests.e2e.kit.eventstream import CONTENT_TYPE, message
from tests.e2e.sources.aws import USER
from tests.e2e.sources.seaweed import client

POLICY = """
version: 1
credentials:
  aws:
    hosts: api.example.com
    source: {aws: {access_key_id: {env: KEY_ID}, secret_access_key: {env: KEY}}}
    inject: {aws_sigv4: {}}
allow:
  - {hosts: api.example.com, credential: aws}
"""


@pytest.fixture(scope="module")
def connect(serve_for_module, tls_upstream):
    environ = {"KEY_ID": USER.key_id, "KEY": USER.secret}
    routes = {"api.example.com:443": tls_upstream}
    env = serve_for_module(POLICY, routes=routes, environ=environ).env()
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_CA_BUNDLE", "HTTPS_PROXY")
    return lambda service: client(service, "https://api.example.com", *map(env.get, names))


def test_each_event_of_converse_stream_arrives_before_the_next_is_sent(connect, tls_upstream):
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
    bedrock = connect("bedrock-runtime")
    asked = [{"role": "user", "content": [{"text": "Count."}]}]
    got = []
    for event in bedrock.converse_stream(modelId="streamer", messages=asked)["stream"]:
        got.append(event["contentBlockDelta"]["delta"]["text"])
        was_read.release()
    assert got == [text.replace(USER.secret, "*" * len(USER.secret)) for text in texts]


@pytest.mark.parametrize("size", [2_000_000, 9_000_000])
def test_checksum_of_a_gzipped_object_holds(connect, tls_upstream, size):
    packed = gzip.compress(random.Random(0).randbytes(size), 1)
    checksum = b64encode(crc32(packed).to_bytes(4)).decode()
    headers = {"Content-Encoding": "gzip", "ETag": '"1"', "x-amz-checksum-crc32": checksum}
    tls_upstream.answer(packed, headers=headers, sized=True, path=f"/reports/{size}.gz")
    answer = connect("s3").get_object(Bucket="reports", Key=f"{size}.gz")
    assert isinstance(answer["Body"], StreamingChecksumBody)
    assert answer["Body"].read() == packed
