"""Finds the strings, numbers and brackets of a whole column of JSON, by NumPy's passes over its bytes."""

from enum import IntEnum

import numpy as np
import polars as pl

from masking.arrays import Array
from masking.joined import JoinedTexts


class Token(IntEnum):
    """This is the kind of a token. Values come from `OPEN` on, and the leaves that hold something from `BARE` on."""

    COLON = 1
    CLOSE = 2
    KEY = 3
    OPEN = 4
    NULL = 5
    BARE = 6
    STRING = 7


_SIGNS = {" \t\r\n,": 0, ":": Token.COLON, "]}": Token.CLOSE, "[{": Token.OPEN}
_KINDS = bytes(next((kind for signs, kind in _SIGNS.items() if chr(byte) in signs), Token.BARE) for byte in range(256))


class UnbalancedJson(Exception):
    """The texts at `rows` have a quote or a bracket without its partner."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows


class JsonTokens:
    """This holds each token's kind, its document (`owners`) and the number of brackets round it (`depths`)."""

    def __init__(self, documents: pl.Series) -> None:
        self.joined = joined = JoinedTexts(documents)
        data = joined.octets
        quotes = quotes_in(joined)
        is_left_open = counts_by_text(quotes, joined) % 2 == 1
        if is_left_open.any():
            raise UnbalancedJson(np.flatnonzero(is_left_open))
        quotes[1::2] += 1
        stretches = np.diff(quotes, prepend=0, append=len(data))
        is_outside = np.repeat(np.arange(len(stretches), dtype=np.uint8) & 1 ^ 1, stretches)
        kinds = np.frombuffer(joined.data.translate(_KINDS), np.uint8) * is_outside
        kinds[quotes[::2]] = Token.STRING

        is_bare = kinds == np.uint8(Token.BARE)
        is_start = kinds > 0
        is_start[1:] &= ~(is_bare[1:] & is_bare[:-1])
        self._starts = np.flatnonzero(is_start)
        self.kinds = kinds.take(self._starts)
        bare = np.flatnonzero(self.kinds == np.uint8(Token.BARE))
        self._ends = np.zeros_like(self._starts)  # only those of strings and of bare values are needed
        self._ends[np.flatnonzero(self.kinds == np.uint8(Token.STRING))] = quotes[1::2]
        self._ends[bare] = np.flatnonzero(is_bare[:-1] & ~is_bare[1:]) + 1

        counts = counts_by_text(self._starts, joined)
        self.owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self.depths = _depths(self.kinds, self.owners, counts)
        is_key = (self.kinds[:-1] == np.uint8(Token.STRING)) & (self.kinds[1:] == np.uint8(Token.COLON))
        self.kinds[np.flatnonzero(is_key & (self.depths[:-1] > 0))] = Token.KEY
        maybe_null = bare[data.take(self._starts.take(bare)) == ord("n")]
        self.kinds[maybe_null[(self.texts(maybe_null) == "null").to_numpy()]] = Token.NULL

    def spans(self, tokens: Array) -> tuple[Array, Array]:
        """Return the starts and ends of these keys and leaves, without their quotes."""
        is_quoted = self.kinds.take(tokens) != np.uint8(Token.BARE)
        return self._starts.take(tokens) + is_quoted, self._ends.take(tokens) - is_quoted

    def texts(self, tokens: Array) -> pl.Series:
        return self.joined.between(*self.spans(tokens))


def counts_by_text(places: Array, joined: JoinedTexts) -> Array:
    """Return how many of the places, which are in order, lie in each text."""
    each, rest = divmod(len(places), len(joined.ends))
    if each and not rest and (places[::each] >= joined.starts).all() and (places[each - 1 :: each] < joined.ends).all():
        return np.full(len(joined.ends), each)  # which is usual, and quicker to confirm than to find
    counts: Array = np.diff(np.searchsorted(places, joined.ends), prepend=0)
    return counts


def quotes_in(joined: JoinedTexts) -> Array:
    """Return the places of the quotes that open and close strings."""
    data = joined.octets
    is_quote = data == ord('"')
    if not joined.has_backslash:
        return np.flatnonzero(is_quote)
    backslashes = np.flatnonzero(data == ord("\\"))
    run_starts = np.maximum.accumulate(backslashes * (np.diff(backslashes, prepend=-2) > 1))
    is_quote[backslashes[(backslashes - run_starts) % 2 == 0] + 1] = False
    return np.flatnonzero(is_quote)


def _depths(kinds: Array, owners: Array, counts: Array) -> Array:
    opens = kinds == np.uint8(Token.OPEN)
    after = np.cumsum(opens.view(np.int8) - (kinds == np.uint8(Token.CLOSE)), dtype=np.int32)
    at_ends = np.append(np.int32(0), after)[np.cumsum(counts)]
    if at_ends.any():
        raise UnbalancedJson(np.flatnonzero(np.diff(at_ends, prepend=0)))
    if after.min(initial=0) < 0:
        raise UnbalancedJson(owners[after < 0])
    depths: Array = after - opens
    return depths
