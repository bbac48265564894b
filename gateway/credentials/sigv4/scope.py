"""Which region and service a request is signed for."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from gateway.core.errors import Denial, Reason
from gateway.core.http import fields
from gateway.core.values import Request
from gateway.policy.eval.credential import AwsSigV4

GLOBAL_REGION = "us-east-1"

_S3 = frozenset({"s3", "s3-object-lambda", "s3-outposts", "s3express"})
_NAME = r"([A-Za-z0-9][A-Za-z0-9_-]{0,62})"
_CREDENTIAL = re.compile(rf"[^/]*/[0-9]{{8}}/{_NAME}/{_NAME}/aws4_request")
_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 +Credential=([^, ]*)")
_AWS_HOST = re.compile(r"(.+)\.(?:amazonaws\.com(?:\.cn)?|api\.aws)")
_REGION = re.compile(r"(s3-)?([a-z]{2,4}(?:-[a-z]+){1,2}-[0-9]{1,2})")
_SIGNING_NAMES = {
    "bedrock-agent": "bedrock",
    "bedrock-agent-runtime": "bedrock",
    "bedrock-runtime": "bedrock",
    "email": "ses",
    "s3-accesspoint": "s3",
    "s3-control": "s3",
}
# These put the region first: DOMAIN.REGION.es.amazonaws.com.
_AFTER_THE_REGION = ("es", "aoss")


@dataclass(frozen=True, slots=True)
class SigningScope:
    region: str
    service: str

    @property
    def is_s3(self) -> bool:
        return self.service in _S3


def scope_of(request: Request, injection: AwsSigV4) -> SigningScope:
    """From the policy, else the sandbox's signature, else the host's name. Raises Denial."""
    if injection.region and injection.service:
        return SigningScope(injection.region, injection.service)
    found = _claimed(request) or of_host(request.host)
    if found is None:
        detail = (
            "the gateway cannot tell the AWS region and service from this host; sign the request "
            "with any keys, or set both under the credential's aws_sigv4"
        )
        raise Denial(Reason.MALFORMED_REQUEST, detail)
    return SigningScope(injection.region or found.region, injection.service or found.service)


def of_host(host: str) -> SigningScope | None:
    """Read from the right, since a bucket's name on the left can look like anything."""
    if not (match := _AWS_HOST.fullmatch(host)):
        return None
    labels = match[1].removesuffix(".vpce").split(".")
    if len(labels) > 1 and labels[-1] in _AFTER_THE_REGION:
        labels[-2:] = labels[-1], labels[-2]
    region = GLOBAL_REGION
    if named := _REGION.fullmatch(labels[-1]):
        region = named[2]
        labels[-1:] = ["s3"] if named[1] else []
    if labels[-1:] == ["dualstack"]:
        labels.pop()
    if not labels:
        return None
    service = labels[-1].removesuffix("-fips")
    return SigningScope(region, _SIGNING_NAMES.get(service, service))


def _claimed(request: Request) -> SigningScope | None:
    claims = [
        match[1]
        for value in fields.values(request.headers, b"authorization")
        if (match := _AUTHORIZATION.match(value.decode("latin-1")))
    ]
    for parameter in (request.query or "").split("&"):
        name, _, value = parameter.partition("=")
        if name == "X-Amz-Credential":
            claims.append(unquote(value))
    if not claims:
        return None
    if len(claims) > 1 or not (match := _CREDENTIAL.fullmatch(claims[0])):
        detail = (
            "an AWS signature must have one Credential, as KEY/DATE/REGION/SERVICE/aws4_request"
        )
        raise Denial(Reason.MALFORMED_REQUEST, detail)
    return SigningScope(match[1], match[2])
