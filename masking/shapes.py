"""Masks a text and keeps its shape: letters become letters, digits become digits, and punctuation stays."""

from collections.abc import Callable

import numpy as np
import polars as pl

from masking.alphabets import Alphabets, alphabets, alphabets_within, in_code_page
from masking.arrays import Array, Characters, evaluate, remainders, scattered, starts_of, where
from masking.keys import KeyMaterial
from masking.permutations import permute

_HEAD_LIMIT = 2**63
_MOST_HEAD_CHARACTERS = 21  # every alphabet has at least eight members
_Some = Array | slice


def compose(values: pl.Series) -> pl.Series:
    """Join accents to their letters, so that macOS's spelling of a name masks like everyone else's."""

    def shorter_form(texts: pl.Series) -> pl.Series:
        composed = pl.first().str.normalize("NFC")
        fits = composed.str.len_chars() <= pl.first().str.len_chars()
        return evaluate(texts, pl.when(fits).then(composed).otherwise(pl.first()))

    return where(values, values.str.len_bytes() > values.str.len_chars(), shorter_form)


def scramble(values: pl.Series, key: KeyMaterial) -> pl.Series:
    """Draw new ASCII letters and digits. Two values may get the same result; none gets its own."""
    text = Characters.of(compose(values))
    table = alphabets(ascii_only=text.points.itemsize == 1)
    seeds = key.digest(Characters(table.lower[text.points], text.lengths).to_series())
    first = table.plain[text.points]
    size = table.size[first]
    drawn = key.stream(seeds, text.lengths) % size
    is_same = text.count(first + drawn != text.points) == 0
    drawn = (drawn + np.repeat(is_same, text.lengths)) % size
    return Characters((first + drawn).astype(text.points.dtype), text.lengths).to_series()


def permute_shape(values: pl.Series, key: KeyMaterial, code_page: str = "") -> pl.Series:
    """Map each text to another of its shape, one to one. Texts that differ only in case still do.

    A text that the code page can hold gets a result that it can hold.
    """
    results = permute_within(values, key)
    if not code_page:
        return results
    is_lost = _fits_code_page(values, code_page) & ~_fits_code_page(results, code_page)
    return where(results, is_lost, lambda _: _unused_results(values.filter(is_lost), key, code_page))


def _fits_code_page(values: pl.Series, code_page: str) -> pl.Series:
    text = Characters.of(values)
    if text.points.itemsize == 1:
        return pl.Series(np.ones(len(values), bool))
    return pl.Series(text.count(~in_code_page(code_page)[text.points]) == 0)


def _unused_results(values: pl.Series, key: KeyMaterial, code_page: str) -> pl.Series:
    """Give each text a result inside the code page that no other text of the code page has.

    Masking again until a result fits would take exponential time in a text's length. So a second permutation, of the
    code page's letters alone, proposes a result. If that is the usual result of another text, that text has no need of
    its own proposal, which is tried next. This is one to one, and takes few steps, the fewer the longer the text.
    """
    table = alphabets_within(code_page)
    second_key = key.derive("code page")
    proposed = permute_within(values, second_key, table)
    results = proposed
    rows = np.arange(len(values))
    while True:
        owners = permute_within(proposed, key, undo=True)
        is_taken = _fits_code_page(owners, code_page)
        if not is_taken.any():
            return results
        rows = rows[is_taken.to_numpy()]
        proposed = permute_within(owners.filter(is_taken), second_key, table)
        results = scattered(results, [(rows, proposed)])


def permute_within(
    values: pl.Series, key: KeyMaterial, table: Alphabets | None = None, *, undo: bool = False
) -> pl.Series:
    """Permute texts so that each character stays in its alphabet.

    The first characters, up to 63 bits of them, go through FF1 with the rest as the tweak. The result
    then seeds a stream that is added to the rest, so every character depends on all the others.
    """
    text = Characters.of(values)
    table = table or alphabets(ascii_only=text.points.itemsize == 1)
    is_variable = table.size.take(text.points) > 1
    places = np.flatnonzero(is_variable)
    counts = text.count(is_variable)
    originals = text.points.take(places).astype(np.intp)
    size = table.size.take(originals).astype(np.uint32)
    position = table.position.take(originals).astype(np.uint32)

    head, head_size, steps = _pack_head(position, size, counts)
    is_head = np.zeros(len(places), bool)
    tail_counts = counts.copy()
    for rows, characters in steps:
        is_head[characters] = True
        tail_counts[rows] -= 1
    is_tail = ~is_head

    def stream(masked_head: Array) -> Array:
        return key.stream(np.column_stack([head_size, masked_head]) ^ key.digest(pl.Series([""])), tail_counts)

    def spelt() -> Array:
        points = text.points.copy()
        points[places] = table.members.take(table.start.take(originals) + position)
        return points

    if undo:
        position[is_tail] = (position[is_tail] + size[is_tail] - stream(head) % size[is_tail]) % size[is_tail]
    context = table.lower.take(spelt() if undo else text.points)
    in_head = places[is_head]
    context[in_head] = table.members.take(table.start.take(context.take(in_head)))
    tweaks = key.digest(Characters(context, text.lengths).to_series())[:, 0]
    head = permute(key, head, head_size, tweaks, undo=undo)
    if not undo:
        position[is_tail] = (position[is_tail].astype(np.uint64) + stream(head)) % size[is_tail]
    for rows, characters in reversed(steps):
        head[rows], position[characters] = np.divmod(head[rows], size[characters])
    return Characters(spelt(), text.lengths).to_series()


def _pack_head(position: Array, size: Array, counts: Array) -> tuple[Array, Array, list[tuple[_Some, _Some]]]:
    """Return each text's first characters as one number, that number's limit, and what was read at each step."""
    head = np.zeros(len(counts), np.uint64)
    head_size = np.ones(len(counts), np.uint64)
    starts = starts_of(counts)
    left = np.arange(len(counts))
    steps = []
    width = int(counts.max(initial=0))
    # Texts of one shape move in step, and slices are much faster than lists of positions.
    is_even = width and (counts == width).all() and (size.reshape(-1, width) == size[:width]).all()
    rows: _Some
    characters: _Some
    for step in range(min(_MOST_HEAD_CHARACTERS, width)):
        if is_even:
            if head_size[0] > np.uint64(_HEAD_LIMIT) // size[step]:
                break
            rows = slice(None)
            characters = slice(step, None, width)
        else:
            left = left[counts[left] > step]
            left = left[head_size[left] <= np.uint64(_HEAD_LIMIT) // size[starts[left] + step]]
            if not len(left):
                break
            rows = left
            characters = starts[left] + step
        head[rows] = head[rows] * size[characters] + position[characters]
        head_size[rows] *= size[characters]
        steps.append((rows, characters))
    return head, head_size, steps


def permute_shape_avoiding(
    values: pl.Series, key: KeyMaterial, is_taken: Callable[[pl.Series], pl.Series], code_page: str = ""
) -> pl.Series:
    """Permute the values, repeating any whose result `is_taken` by another form, so that a mask stays one-to-one."""
    result = permute_shape(values, key, code_page)
    while (taken := is_taken(result)).any():
        result = where(result, taken, lambda again: permute_shape(again, key, code_page))
    return result


def replace_digits(values: pl.Series, mask: Callable[[Array, Array], Array]) -> pl.Series:
    """Replace each value's digits, of which it has at most 19, and leave its other characters.

    `mask` gets the numbers that the digits spell and their counts of digits, and returns other numbers.
    """
    text = Characters.of(values)
    is_digit = text.points - np.uint8(ord("0")) < 10
    places = np.flatnonzero(is_digit)
    counts = text.count(is_digit)
    width = int(counts.max())
    # One row for each value, with its digits at the right.
    is_used = ... if len(places) == width * len(counts) else (np.arange(width) >= width - counts[:, None]).reshape(-1)
    digits = np.zeros((len(counts), width), np.uint8)
    numbers = np.zeros(len(counts), np.uint64)
    digits.reshape(-1)[is_used] = text.points.take(places) - ord("0")
    for column in digits.T:
        numbers *= 10
        numbers += column
    numbers = mask(numbers, counts).astype(np.uint64)
    for column in digits.T[::-1]:
        tens = numbers // 10
        column[:] = numbers - tens * 10
        numbers = tens
    points = text.points.copy()
    points[places] = digits.reshape(-1)[is_used] + ord("0")
    return Characters(points, text.lengths).to_series()


def random_text(key: KeyMaterial, seeds: Array, lengths: Array, alphabet: bytes) -> pl.Series:
    drawn = remainders(key.stream(seeds, lengths), len(alphabet)).astype(np.uint8)
    letters = drawn.tobytes().translate(alphabet.ljust(256))
    return Characters(np.frombuffer(letters, np.uint8), lengths).to_series()


def match_case(results: pl.Series, originals: pl.Series) -> pl.Series:
    """Write the result in capitals or in small letters if its original was."""
    result = pl.col("result")
    original = pl.col("original")
    has_small = original.str.contains(r"\p{Ll}")
    has_capital = original.str.contains(r"\p{Lu}")
    if originals.str.contains("[A-Z][a-z]").all():
        return results
    frame = pl.DataFrame({"result": results, "original": originals})
    cased = pl.when(has_small == has_capital).then(result).when(has_capital).then(result.str.to_uppercase())
    return frame.select(cased.otherwise(result.str.to_lowercase())).to_series()
