"""Real boto3 and curl, through a real gateway, against an S3 server that checks signatures."""

import gzip
import io
import random
import subprocess
from hashlib import sha256

import pytest
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError, ResponseStreamingError

from tests.e2e.sources.aws import USER
from tests.e2e.sources.seaweed import BUCKET, HOST, Seaweed, client

MIB = 1024 * 1024
URL = f"https://{HOST}"
POLICY = """
version: 1
include:
  - use: "preset:s3-read"
    with: {bucket: reports, folder: public/, host: s3.example.com, credential: s3,
           private: 127.0.0.0/8}
credentials:
  s3:
    hosts: s3.example.com
    source: {aws: {access_key_id: {env: KEY_ID}, secret_access_key: {env: KEY}}}
    inject: {aws_sigv4: {region: eu-west-1, service: s3}}
  wrong:
    hosts: s3.example.com
    source: {aws: {access_key_id: {env: KEY_ID}, secret_access_key: {env: WRONG_KEY}}}
    inject: {aws_sigv4: {}}
allow:
  - {hosts: s3.example.com, paths: "/reports/work/**", credential: s3, private: 127.0.0.0/8}
  - {hosts: s3.example.com, paths: "/reports/wrong/**", credential: wrong, private: 127.0.0.0/8}
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory, authority):
    with Seaweed(tmp_path_factory.mktemp("seaweed"), authority) as store:
        yield store


@pytest.fixture(scope="module")
def gateway(serve_for_module, store):
    environ = {"KEY_ID": USER.key_id, "KEY": USER.secret, "WRONG_KEY": USER.secret[::-1]}
    args = ["--max-held-body", str(MIB)]
    return serve_for_module(POLICY, routes={f"{HOST}:443": store}, environ=environ, args=args)


@pytest.fixture(scope="module")
def sandbox(gateway):
    return gateway.env()


@pytest.fixture(scope="module")
def connect(sandbox):
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_CA_BUNDLE", "HTTPS_PROXY")
    return lambda **config: client("s3", URL, *(sandbox[name] for name in names), **config)


@pytest.fixture(scope="module")
def s3(connect):
    return connect()


def read(s3, key, **options):
    return s3.get_object(Bucket=BUCKET, Key=key, **options)["Body"].read()


def payload_hashes(s3):
    seen = []

    def note(request, **_):
        seen.append(request.headers["X-Amz-Content-SHA256"].decode())

    s3.meta.events.register("before-send.s3.PutObject", note)
    return seen


def test_store_rejects_a_wrong_signature_with_and_without_the_gateway(store, s3):
    for signer in (store.signing_with("not-the-secret"), s3):
        with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
            signer.put_object(Bucket=BUCKET, Key="wrong/a", Body=b"a")


@pytest.mark.parametrize("name", ["a.txt", "a b", "a//b", "a+b", "größe/日本", "a%2Fb?c#d&e=(f)~"])
def test_object_is_written_and_read_under_its_own_key(store, s3, name):
    key = f"work/{name}"
    s3.put_object(Bucket=BUCKET, Key=key, Body=name.encode(), Metadata={"note": "two  spaces"})
    assert read(s3, key) == read(store.direct, key) == name.encode()
    assert read(s3, key, Range="bytes=0-0") == name.encode()[:1]


@pytest.mark.parametrize(
    ("signs", "checksum", "form"),
    [
        (None, "when_supported", "STREAMING-UNSIGNED-PAYLOAD-TRAILER"),
        (False, "when_required", "UNSIGNED-PAYLOAD"),
        (True, "when_required", None),
    ],
)
def test_upload_larger_than_can_be_held_streams(store, connect, signs, checksum, form):
    data = random.Random(form or "").randbytes(3 * MIB)
    s3 = connect(s3={"payload_signing_enabled": signs}, request_checksum_calculation=checksum)
    seen = payload_hashes(s3)
    s3.put_object(Bucket=BUCKET, Key=f"work/{form}", Body=data)
    assert seen == [form or sha256(data).hexdigest()]
    assert read(store.direct, f"work/{form}") == data


def test_multipart_upload_arrives_whole(store, s3):
    data = random.Random(1).randbytes(11 * MIB)
    parts = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    s3.upload_fileobj(io.BytesIO(data), BUCKET, "work/parts", Config=parts)
    assert store.direct.head_object(Bucket=BUCKET, Key="work/parts")["ETag"].endswith('-3"')
    assert read(s3, "work/parts") == data


def test_preset_reads_and_lists_its_folder_and_no_more(store, s3):
    keys = ["public/a b+ü", "public/b/c"]
    for key in [*keys, "private/a"]:
        store.direct.put_object(Bucket=BUCKET, Key=key, Body=b"text")
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="public/", MaxKeys=1)
    assert [item["Key"] for page in pages for item in page.get("Contents", [])] == keys
    assert [read(s3, key) for key in keys] == [b"text", b"text"]
    for attempt in (
        lambda: read(s3, "private/a"),
        lambda: s3.list_objects_v2(Bucket=BUCKET),
        lambda: s3.copy_object(Bucket=BUCKET, Key="public/c", CopySource=f"{BUCKET}/private/a"),
        lambda: s3.copy_object(Bucket=BUCKET, Key="work/c", CopySource=f"{BUCKET}/private/a"),
    ):
        with pytest.raises(ClientError) as refused:
            attempt()
        headers = refused.value.response["ResponseMetadata"]["HTTPHeaders"]
        assert headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_url_presigned_with_the_placeholder_works(store, gateway, connect, version):
    store.direct.put_object(Bucket=BUCKET, Key="public/b/c", Body=b"text")
    where = {"Bucket": BUCKET, "Key": "public/b/c"}
    url = connect(signature_version=version).generate_presigned_url("get_object", where)
    assert gateway.get(url).body == b"text"


def test_curl_needs_no_signature_of_its_own(store, sandbox, tmp_path):
    def curl(*args):
        command = ["curl", "-sS", "--fail-with-body", "--compressed", *args]
        return subprocess.run(command, env=sandbox, capture_output=True, check=True).stdout

    (tmp_path / "a").write_bytes(b"from curl")
    curl("-T", tmp_path / "a", f"{URL}/{BUCKET}/work/curl")
    assert curl(f"{URL}/{BUCKET}/work/curl") == read(store.direct, "work/curl") == b"from curl"
    assert b"ListBucketResult" in curl(f"{URL}/{BUCKET}?prefix=public/x+y&list-type=2")


def store_gzipped(store, key, plain):
    packed = gzip.compress(plain, 1)
    store.direct.put_object(Bucket=BUCKET, Key=key, Body=packed, ContentEncoding="gzip")
    return packed


@pytest.mark.parametrize("size", [2_000_000, 9_000_000])
def test_gzipped_object_arrives_as_stored_whole_and_in_ranges(s3, store, size):
    key = f"public/{size}.gz"
    packed = store_gzipped(store, key, random.Random(0).randbytes(size))
    answer = s3.get_object(Bucket=BUCKET, Key=key)
    assert answer["ContentEncoding"].startswith("gzip")
    assert answer["ContentLength"] == len(packed)
    assert answer["Body"].read() == packed
    file = io.BytesIO()
    s3.download_fileobj(BUCKET, key, file)  # In ranges, from 8 MiB on.
    assert file.getvalue() == packed
    assert read(s3, key, Range="bytes=1500000-1500009") == packed[1_500_000:1_500_010]
    assert read(s3, key, Range="bytes=-8") == packed[-8:]


def test_gzipped_object_with_the_key_in_it_is_broken_off_whole_and_in_ranges(s3, store):
    key, noise = "public/leak.gz", random.Random(0).randbytes(2 * MIB)
    packed = store_gzipped(store, key, noise + USER.secret.encode() * 50 + noise)
    assert read(s3, key, Range="bytes=0-99") == packed[:100]
    for options in ({}, {"Range": "bytes=0-"}, {"Range": f"bytes={2 * MIB}-{3 * MIB}"}):
        with pytest.raises(ResponseStreamingError):
            read(s3, key, **options)
