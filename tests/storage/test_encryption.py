import pytest

from gateway.storage.encryption import DecryptionError, Encryptor

KEY, PLAIN = bytes(range(32)), b"a refresh token"


def test_a_sealed_value_opens_and_never_looks_the_same_twice():
    one, other = (Encryptor(KEY).encrypt(PLAIN, b"row") for _ in range(2))
    assert PLAIN not in one
    assert one[17:] != other[17:]
    assert Encryptor(KEY).decrypt(one, b"row") == PLAIN


def test_a_value_in_the_first_format_still_opens():
    stored = bytes.fromhex(
        "0102c2f0bf0cdcd8b61f6601088509d18b"
        "cfb35f0f52597adc1306f386e3dac4dad8b24d4fdd371138d223fbec8b886a"
    )
    assert Encryptor(KEY).decrypt(stored, b"row") == PLAIN


@pytest.mark.parametrize(("key", "context"), [(bytes(32), b"row"), (KEY, b"another row")])
def test_another_key_or_row_does_not_open_it(key, context):
    with pytest.raises(DecryptionError):
        Encryptor(key).decrypt(Encryptor(KEY).encrypt(PLAIN, b"row"), context)


def test_any_change_or_cut_is_noticed():
    sealed = Encryptor(KEY).encrypt(PLAIN, b"row")
    for n in range(len(sealed)):
        for damaged in (sealed[:n], sealed[:n] + bytes([sealed[n] ^ 1]) + sealed[n + 1 :]):
            with pytest.raises(DecryptionError):
                Encryptor(KEY).decrypt(damaged, b"row")
