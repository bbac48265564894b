import gzip
import subprocess
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import NeedsBody
from gateway.core.formats.body import Body
from gateway.core.formats.git import Update, is_valid_ref, read_push
from tests.core.formats.kit import NEW, OLD, command, packets, push
from tests.policy.kit import quick, request

MAIN = command("refs/heads/main")
OPENING = [b"push-cert\x00 report-status", b"certificate version 0.1\n", b"pusher A <a@b> 1\n"]
SIGNATURE = [
    b"-----BEGIN PGP SIGNATURE-----\n",
    b"\n",
    b"iQ+/=\n",
    b"-----END PGP SIGNATURE-----\n",
]
END = b"push-cert-end\n"


def read(data, coding=None, complete=True):
    asked = request("/r/git-receive-pack", "POST", [f"Content-Encoding: {coding}"] * bool(coding))
    return read_push(Body(asked, data, complete=complete))


@st.composite
def pushes(draw):
    names = st.text("ab%é;-", min_size=1, max_size=4).map("refs/heads/{}".format)
    updates = draw(st.lists(st.builds(Update, names, st.booleans()), min_size=1, max_size=3))
    size = draw(st.sampled_from([40, 64]))
    signed, options = draw(st.booleans()), draw(st.lists(st.just(b"ci.skip"), max_size=2))
    ending = b"\n" if signed or draw(st.booleans()) else b""
    lines = [
        b"%s %s %s" % (b"a" * size, (b"0" if u.deletes else b"b") * size, u.ref.encode()) + ending
        for u in updates
    ]
    if signed:
        lines = [*OPENING, b"\n", *lines, *SIGNATURE, END]
    else:
        lines[0] = lines[0].rstrip(b"\n") + b"\x00 report-status"
    lines[0] += b" push-options" * bool(options)
    shallow = [b"shallow " + b"c" * size + ending] * draw(st.integers(0, 2))
    data = packets(*shallow, *lines) + (packets(*options) if options else b"")
    return data, tuple(updates), tuple(options)


@quick
@given(pushes(), st.binary(max_size=20) | st.just(push("refs/heads/other")), st.booleans())
def test_list_reads_the_same_whatever_follows_it(case, trailing, zipped):
    data, updates, options = case
    found = read(gzip.compress(data + trailing), "gzip") if zipped else read(data + trailing)
    assert (found.updates, found.options) == (updates, options)


@settings(quick, max_examples=25)
@given(pushes())
def test_byte_by_byte_nothing_is_said_until_the_list_has_ended(case):
    data, updates, _ = case
    for size in range(len(data)):
        with pytest.raises(NeedsBody) as need:
            read(data[:size], complete=False)
        assert not need.value.whole
        with pytest.raises(ValueError, match="does not end"):
            read(data[:size])
    assert read(data, complete=False).updates == updates


def test_gzip_byte_by_byte_gives_the_whole_list_or_asks_for_more():
    data = gzip.compress(push("refs/heads/a", "refs/heads/b") + bytes(range(256)))
    answers = []
    for size in range(len(data)):
        try:
            answers.append(len(read(data[:size], "gzip", complete=False).updates))
        except NeedsBody:
            answers.append(0)
    assert answers == sorted(answers)
    assert set(answers) == {0, 2}


@quick
@given(pushes(), st.integers(0, 600), st.binary(min_size=1, max_size=3))
def test_damaged_list_is_refused_or_has_only_valid_refs(case, position, damage):
    data = case[0]
    position %= len(data)
    try:
        found = read(data[:position] + damage + data[position + len(damage) :])
    except ValueError as error:
        assert "refs/heads" not in str(error)
    else:
        assert len(found.updates) == len(case[1])
        assert all(is_valid_ref(update.ref) for update in found.updates)


@pytest.mark.parametrize("probe", [b"0000", packets(b"shallow " + OLD + b"\n")])
def test_probe_passes_only_once_nothing_can_follow(probe):
    assert read(probe).updates == read(gzip.compress(probe), "gzip").updates == ()
    with pytest.raises(NeedsBody):
        read(probe, complete=False)
    with pytest.raises(ValueError, match="something follows"):
        read(probe + push("refs/heads/main"), complete=False)
    with pytest.raises(ValueError):
        read(gzip.compress(probe) + gzip.compress(push("refs/heads/main")), "gzip")


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"0001" + packets(MAIN),
        b"0004" + packets(MAIN),
        b"+" + packets(MAIN)[1:],
        packets(OLD + b" " + b"2" * 64 + b" refs/heads/a"),
        packets(OLD + b" " + NEW + b" refs/heads/\xff"),
        packets(MAIN + b"\n" + MAIN),
        packets(MAIN, MAIN + b"\x00 atomic"),
        packets(MAIN, b"shallow " + OLD),
        packets(MAIN, *OPENING, b"\n", MAIN + b"\n", *SIGNATURE, END),
        packets(*OPENING, b"\n", MAIN + b"\n", *SIGNATURE, END, MAIN),
        packets(*OPENING, b"\n", MAIN + b"\n", *SIGNATURE),
        packets(*OPENING, b"\n", *SIGNATURE, MAIN + b"\n", *SIGNATURE, END),
        packets(*OPENING, b"nonce 1\n\n" + MAIN + b"\n", b"\n", *SIGNATURE, END),
        packets(*OPENING, b"\n", MAIN, b"-x\n", *SIGNATURE, END),
        packets(*OPENING, b"nonce \x00\n", b"\n", MAIN + b"\n", *SIGNATURE, END),
        push("HEAD"),
        push("refs/heads/agent/../main"),
        push("refs/heads/" + "a" * 1024),
    ],
    ids=lambda data: f"{zlib.crc32(data):x}",
)
def test_list_that_servers_may_read_differently_is_refused(data):
    with pytest.raises(ValueError):
        read(data)


def test_coding_that_git_ignores_is_refused():
    with pytest.raises(ValueError, match="plain or with gzip"):
        read(zlib.compress(push("refs/heads/a")), "deflate")


def test_list_is_bounded():
    refs = [f"refs/heads/{number}" for number in range(10_001)]
    assert len(read(push(*refs[1:])).updates) == 10_000
    with pytest.raises(ValueError, match="more than 10000 refs"):
        read(push(*refs), complete=False)
    with pytest.raises(ValueError, match="more than 20000 lines"):
        read(packets(*[b"shallow " + OLD] * 20_001), complete=False)
    with pytest.raises(ValueError, match="longer than 4194304"):
        read(packets(*OPENING, *[b"nonce %s\n" % (b"n" * 60_000)] * 80), complete=False)


@settings(quick, max_examples=150)
@given(st.lists(st.sampled_from([*"aa//.@{*~^:?[\\ \x7fé", ".lock"]), max_size=5).map("".join))
def test_ref_is_valid_where_git_says_so(name):
    ref = f"refs/heads/{name}"
    assert is_valid_ref(ref) == (subprocess.run(["git", "check-ref-format", ref]).returncode == 0)
