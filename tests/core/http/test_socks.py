import random
from ipaddress import ip_address

import pytest

from gateway.core.errors import Reason
from gateway.core.http import socks
from gateway.core.http.socks import Malformed, ReplyCode, Target
from gateway.grants.records import new_token

READERS = socks.read_methods, socks.read_password, socks.read_target


def counted(data):
    return bytes([len(data)]) + data


def messages(rng):
    methods, user, password = (rng.randbytes(rng.choice([0, 1, 53, 255])) for _ in range(3))
    yield socks.read_methods, b"\x05" + counted(methods), methods
    yield socks.read_password, b"\x01" + counted(user) + counted(password), password
    four, six = rng.randbytes(4), b"\x20" + rng.randbytes(15)
    name, port = f"H{rng.getrandbits(64)}.Example.com", rng.randrange(1, 65536)
    for address, host in [
        (b"\x01" + four, str(ip_address(four))),
        (b"\x04" + six, str(ip_address(six))),
        (b"\x04" + bytes(10) + b"\xff\xff" + four, str(ip_address(four))),
        (b"\x03" + counted(f"{name}.".encode()), name.lower()),
    ]:
        yield socks.read_target, b"\x05\x01\x00" + address + port.to_bytes(2), Target(1, host, port)


def test_messages_read_the_same_whole_byte_by_byte_and_with_trailing_data():
    rng = random.Random(1928)
    for _ in range(50):
        for read, data, expected in messages(rng):
            assert read(data) == (expected, b"")
            assert [n for n in range(len(data)) if read(data[:n]) is not None] == []
            trailing = rng.randbytes(rng.randrange(1, 600))
            assert read(data + trailing) == (expected, trailing)


def test_damaged_messages_are_read_or_refused_within_513_bytes():
    rng, outcomes = random.Random(1929), set()
    for _ in range(300):
        for read, data, _ in messages(rng):
            damaged = bytearray(data + rng.randbytes(513))[:513]
            damaged[rng.randrange(min(len(data), 8))] = rng.randrange(256)
            try:
                assert damaged.endswith(read(bytes(damaged))[1])
                outcomes.add("read")
            except Malformed as error:
                outcomes.add(error.reply)
    assert outcomes == {"read", ReplyCode.FAILED, ReplyCode.ADDRESS_NOT_SUPPORTED}


@pytest.mark.parametrize("read", READERS)
def test_another_version_is_refused_at_its_first_byte(read):
    with pytest.raises(Malformed, match="version"):
        read(b"\x04")


@pytest.mark.parametrize(
    "name", [b"", b"a.example.com\x00b", b"a\r\nb", b"\xff", b"127.1", b"2130706433", b"a.com:80"]
)
def test_a_name_that_could_be_read_in_two_ways_is_refused(name):
    with pytest.raises(Malformed, match="not a valid name"):
        socks.read_target(b"\x05\x01\x00\x03" + counted(name) + b"\x01\xbb")


def test_port_zero_is_refused_since_a_tunnel_would_take_it_for_any_port():
    with pytest.raises(Malformed, match="port"):
        socks.read_target(b"\x05\x01\x00\x03\x01a\x00\x00")


def test_a_reply_tells_a_denial_from_an_outage():
    reasons = Reason.GRANT_REVOKED, Reason.UPSTREAM_UNREACHABLE, Reason.OVERLOADED
    assert [socks.reply_for(reason) for reason in reasons] == [2, 4, 1]


def test_a_grants_token_fits_a_password():
    assert len(new_token()) == 53
