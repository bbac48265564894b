import pytest

from gateway.core.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding_and_is_dropped(encoding):
    assert decode_text("\ufeffcafé".encode(encoding)) == "café"


def test_without_a_mark_only_utf_8_is_read():
    assert decode_text("café".encode()) == "café"
    with pytest.raises(UnicodeDecodeError):
        decode_text("café".encode("cp1252"))
