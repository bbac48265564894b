import random
from ipaddress import ip_address

import pytest
from mitmproxy.dns import DNSMessage

from gateway.core.http.addresses import classify
from gateway.proxy.downstream.dns import STAND_IN, answer
from tests.e2e.kit.queries import AAAA, A, query


def asked(name, kind=A):
    reply = DNSMessage.unpack(answer(query(name, kind)))
    assert (reply.id, reply.query, reply.recursion_available) == (7, False, True)
    assert [(each.name, each.type) for each in reply.questions] == [(name, kind)]
    return reply.response_code, [str(ip_address(record.data)) for record in reply.answers]


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("aPi.ExAmple.com", A, (0, [STAND_IN])),
        ("api.example.com.default.svc.cluster.local", A, (0, [STAND_IN])),
        ("notlocalhost", A, (0, [STAND_IN])),
        *(("api.example.com", kind, (0, [])) for kind in (AAAA, 16, 33, 65, 252, 255)),
        ("LocalHost", A, (0, ["127.0.0.1"])),
        ("app.localhost", AAAA, (0, ["::1"])),
        ("localhost.default.svc.cluster.local", A, (3, [])),
        ("app.localhost.cluster.local", AAAA, (3, [])),
    ],
)
def test_the_question_alone_decides_the_answer(name, kind, expected):
    assert asked(name, kind) == expected


def test_a_name_that_only_idna_2008_allows_is_answered():
    assert answer(query("xn--fa-hia.de")).endswith(ip_address(STAND_IN).packed)


def test_the_stand_in_looks_public_to_clients_but_is_never_dialled():
    assert ip_address(STAND_IN).is_global
    assert classify(STAND_IN) == "a reserved address"


@pytest.mark.parametrize(
    ("packet", "code"),
    [
        (query("a.example")[:-1], 1),
        (query("a.example")[:12] + b"\xc0\x0c\0\1\0\1", 1),
        (query("a" * 64), 1),
        (query(".".join(["a" * 63] * 3 + ["a" * 62])), 1),
        (query(".".join(["a" * 63] * 3 + ["a" * 61])), 0),
        (query("a.example", questions=2), 1),
        (query("a.example", flags=5 << 11), 4),
    ],
)
def test_what_is_not_one_plain_question_gets_an_error(packet, code):
    assert answer(packet)[3] & 0xF == code


def test_any_packet_gets_nothing_or_a_small_response_that_gets_nothing():
    chance, answered = random.Random(53), 0
    for _ in range(5000):
        packet = bytearray(query(chance.choice(["api.example.com", "localhost"]), AAAA))
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(packet) + 1)
            packet[at : at + chance.choice([0, 1, 1, 40])] = chance.randbytes(chance.randrange(3))
        if (reply := answer(bytes(packet))) is not None:
            answered += reply[3] & 0xF == 0
            assert reply[:2] == packet[:2]
            assert len(reply) <= len(packet) + 28
            assert answer(reply) is None
    assert 1000 < answered < 4000
