import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st

from masking import ff1
from masking.keys import KeyMaterial

# The inputs and results of NIST's nine FF1 samples for SP 800-38G.
NIST_KEY = bytes.fromhex("2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94")
NIST_INPUTS = [
    (10, "", "0123456789"),
    (10, "39383736353433323130", "0123456789"),
    (36, "3737373770717273373737", "0123456789abcdefghi"),
]
NIST_RESULTS = {
    16: ["2433477484", "6124200773", "a9tv40mll9kdu509eum"],
    24: ["2830668132", "2496655549", "xbj3kv35jrawxv32ysr"],
    32: ["6657667009", "1001623463", "xs8a0azh2avyalyzuwd"],
}


def encrypt(secret, radix, length, number, tweak):
    base = radix ** (length - length // 2)
    halves = (np.array([half], np.uint64) for half in divmod(number, base))
    left, right = ff1.encrypt(KeyMaterial(secret), radix, length, *halves, tweak)
    return int(left[0]) * base + int(right[0])


def by_the_book(secret, radix, length, number, tweak):
    """The standard's algorithm 7, one number at a time."""
    u, v = length // 2, length - length // 2
    a, b = divmod(number, radix**v)
    size = ((radix**v - 1).bit_length() + 7) // 8
    p = bytes([1, 2, 1]) + radix.to_bytes(3) + bytes([10, u]) + length.to_bytes(4) + len(tweak).to_bytes(4)
    for i in range(10):
        q = tweak + bytes(-(len(tweak) + size + 1) % 16) + bytes([i]) + b.to_bytes(size)
        r = Cipher(algorithms.AES(secret), modes.CBC(bytes(16))).encryptor().update(p + q)[-16:]
        a, b = b, (a + int.from_bytes(r[: 4 * -(-size // 4) + 4])) % radix ** (v if i % 2 else u)
    return a * radix**v + b


@pytest.mark.parametrize("implementation", [encrypt, by_the_book])
@pytest.mark.parametrize("key_size", NIST_RESULTS)
def test_nist_samples(implementation, key_size):
    for (radix, tweak, plain), wanted in zip(NIST_INPUTS, NIST_RESULTS[key_size], strict=True):
        assert implementation(NIST_KEY[:key_size], radix, len(plain), int(plain, radix), bytes.fromhex(tweak)) == int(
            wanted, radix
        )


@given(st.integers(20, 128), st.integers(0), st.binary(max_size=20))
def test_radix_two_follows_the_standard(bits, number, tweak):
    arguments = (NIST_KEY, 2, bits, number % 2**bits, tweak)
    assert encrypt(*arguments) == by_the_book(*arguments)


def test_each_row_may_have_its_own_tweak():
    zeros, tweaks = np.zeros(2, np.uint64), np.array([[1] * 8, [2] * 8], np.uint8)
    left, right = ff1.encrypt(KeyMaterial(NIST_KEY), 2, 40, zeros, zeros, tweaks)
    assert (left << np.uint64(20) | right).tolist() == [by_the_book(NIST_KEY, 2, 40, 0, bytes(t)) for t in tweaks]


def test_a_small_domain_is_refused():
    with pytest.raises(ValueError, match="million"):
        encrypt(NIST_KEY, 10, 5, 1, b"")
