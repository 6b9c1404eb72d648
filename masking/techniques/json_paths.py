import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from masking.arrays import Array, scattered, where
from masking.columns import TEXT, ColumnKind
from masking.context import Context, Unmaskable
from masking.step import Inner, Step
from masking.technique import KeyedOptions, Technique
from masking.tokens import QUOTED, Tokens

DEEPEST = 100
# A piece is one leaf or bracket, after the commas, spaces and key that lead up to it.
_LEAD = rf"[\s,]*(?:{QUOTED}\s*:\s*)?"
_PIECE = rf'(?s){_LEAD}(?:{QUOTED}|[\[\]{{}}]|[^\s,"\[\]{{}}]+)'
_STEP = re.compile(
    r"""(?P<deep>\.\.)|\.?(?P<any>\*|\[\*\])|\[(?P<index>\d+)\]|\[(?P<quoted>"[^"]*"|'[^']*')\]|(?:(?<=\.)|\.)(?P<name>[^.\[\]*]+)"""
)
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
_SCRAMBLE = Step(technique="scramble")
_CONTROLS = {chr(code): json.dumps(chr(code))[1:-1] for code in [*range(32), ord('"'), ord("\\")]}


def path_pattern(path: str) -> str:
    """Matches a leaf's place at or under the path. A place is its keys and indexes, each after a \\x01 or \\x02."""
    pattern, position = "^", 1
    if not path.startswith("$"):
        raise ValueError(f"{path}: at character 1, a path starts with $.")
    while position < len(path):
        if not (step := _STEP.match(path, position)) or (step["deep"] and step.end() == len(path)):
            raise ValueError(f"{path}: at character {position + 1}, use .name, [0], [*], .* or ..name.")
        name = step["quoted"][1:-1] if step["quoted"] else step["name"]
        spelt = "".join(f"\\x{{{ord(c):x}}}" for c in name or "")
        pattern += (
            "(?s:.*)"
            if step["deep"]
            else r"[\x01\x02][^\x01\x02]*"
            if step["any"]
            else rf"\x02{int(step['index'])}"
            if step["index"]
            else rf"\x01{spelt}"
        )
        position = step.end()
    return pattern + r"(?:$|[\x01\x02])"


class JsonOptions(KeyedOptions, frozen=True):
    paths: dict[str, Inner] = Field(
        default={},
        max_length=500,
        description=(
            "A rule for each path, such as $.contact.email, $.kids[*].name or $..phone. "
            "It covers everything under the path, "
            "unless a path with more names does. Other leaves are scrambled."
        ),
    )

    @field_validator("paths")
    @classmethod
    def _readable(cls, paths: dict[str, Step]) -> dict[str, Step]:
        for path in paths:
            path_pattern(path)
        return paths

    def by_precedence(self) -> list[tuple[str, Step]]:
        """Not by their order, which JSON does not keep. Among equals, a mask wins over keep."""

        def rank(entry: tuple[str, Step]) -> tuple[int, int, int, str]:
            steps = list(_STEP.finditer(entry[0], 1))
            return (
                -sum(not (step["any"] or step["deep"]) for step in steps),
                entry[1].declaration.residue,
                -len(steps),
                entry[0],
            )

        return sorted(self.paths.items(), key=rank)

    def steps(self) -> list[Step]:
        return [*self.paths.values(), _SCRAMBLE]

    def in_words(self) -> str:
        said = [f"\n{path.lstrip('$.') or 'All of it'}: {step.in_words()}" for path, step in sorted(self.paths.items())]
        return "".join(said) + "\nAnything else in it is scrambled."


def _unquoted(strings: pl.Series) -> pl.Series:
    def decode(escaped: pl.Series) -> pl.Series:
        try:
            return escaped.str.json_decode(pl.String)
        except pl.exceptions.ComputeError:
            raise Unmaskable("holds JSON with a broken escape, such as half of a character.") from None

    return where(
        strings, strings.str.contains("\\", literal=True), decode, lambda plain: plain.str.slice(1).str.head(-1)
    )


def _places(keys: pl.Series, opens: Array, closes: Array) -> tuple[pl.Series, Array]:
    """The distinct places, and which is each piece's. Documents of one shape share them, so there are few."""
    depth = np.cumsum(opens.astype(np.int32) - closes) - opens
    if depth.max() > DEEPEST:
        raise Unmaskable(f"holds JSON that is nested more than {DEEPEST} deep.")
    names = keys.drop_nulls().unique()
    name_ids = keys.replace_strict(
        names, pl.int_range(len(names), eager=True), default=-1, return_dtype=pl.Int64
    ).to_numpy()
    steps = pl.concat(["\x01" + _unquoted(names), pl.Series([""])]) if len(names) else pl.Series([""])
    places, place_ids = pl.Series([""]), np.zeros(len(keys), np.int64)
    for level in range(1, depth.max() + 1):
        members, containers = np.flatnonzero((depth == level) & ~closes), np.flatnonzero((depth == level - 1) & opens)
        parents = containers[np.searchsorted(containers, members) - 1]
        indexes = np.arange(len(members)) - np.searchsorted(members, parents)
        named = name_ids[members]
        frame = pl.DataFrame({"parent": place_ids[parents], "name": named, "index": np.where(named < 0, indexes, -1)})
        distinct = frame.unique().with_row_index("id", len(places))
        step = (
            pl.when(pl.col("name") >= 0)
            .then(pl.lit(steps).gather(pl.col("name")))
            .otherwise("\x02" + pl.col("index").cast(pl.String))
        )
        places = pl.concat([places, distinct.select(pl.lit(places).gather(pl.col("parent")) + step).to_series()])
        place_ids[members] = frame.join(distinct, on=frame.columns, maintain_order="left")["id"].to_numpy()
    return places, place_ids


def _mask_leaves(leaves: pl.Series, step: Step, context: Context) -> pl.Series:
    """A string stays a string. So does a number stay a number, where its rule gives one."""
    is_string = leaves.str.starts_with('"')
    results = step.apply_inside(where(leaves, is_string, _unquoted), context)
    if not step.masks:
        return leaves
    bare = where(results, ~is_string, lambda some: some.str.replace("^(-?)0+([0-9])", "${1}${2}"))
    stays_bare = ~is_string & (bare.str.contains(_NUMBER) | bare.is_in(["true", "false"]))
    quoted = (
        '"'
        + where(results, results.str.contains(r'[\x00-\x1f"\\]'), lambda some: some.str.replace_many(_CONTROLS))
        + '"'
    )
    return bare.zip_with(stays_bare.fill_null(False), quoted).fill_null("null")


def _mask_documents(documents: pl.Series, options: JsonOptions, context: Context) -> pl.Series:
    tokens = Tokens.of(documents.str.extract_all(_PIECE))
    leaves = tokens.texts.str.strip_chars_start(" \t\r\n,")
    keyed = leaves.str.contains(rf"(?s)^{QUOTED}\s*:")
    keys = where(leaves, keyed, lambda some: some.str.extract(rf"(?s)^{QUOTED}", 0)).set(~keyed, None)
    leaves = leaves.str.slice(pl.lit(keys.str.len_chars().fill_null(0))).str.strip_chars_start(" \t\r\n:")
    opens, closes = (leaves.is_in(list(marks)).to_numpy() for marks in ("[{", "]}"))
    places, place_ids = _places(keys, opens, closes)
    owners, context = tokens.owners, replace(context, type=TEXT)
    first_uses = np.flatnonzero((keys.is_first_distinct() & keyed).to_numpy())
    context.take(owners[first_uses]).note_unreplaced(keys.gather(first_uses))

    left, changes = ~opens & ~closes & (leaves != "null").to_numpy(), []
    for path, step in [*options.by_precedence(), ("$", _SCRAMBLE)]:
        chosen = left & places.str.contains(path_pattern(path)).to_numpy()[place_ids]
        left &= ~chosen
        if len(at := np.flatnonzero(chosen)):
            originals, inside = leaves.gather(at), context.take(owners[at])
            masked = (
                _scramble_leaves(originals, inside, owners[at], documents)
                if step.technique == "scramble" and not step.options
                else _mask_leaves(originals, step, inside)
            )
            pieces = tokens.texts.gather(at)
            changes.append((at, pieces.str.head(pl.lit(pieces.str.len_chars() - originals.str.len_chars())) + masked))
    return tokens.joined(*changes)


def _scramble_leaves(leaves: pl.Series, context: Context, owners: Array, documents: pl.Series) -> pl.Series:
    is_boolean = leaves.is_in(["true", "false"])
    changes = []
    if len(at := np.flatnonzero(~is_boolean.to_numpy())):
        others = leaves.gather(at)
        # Scrambling an exponent's letter would make the number text.
        others = where(others, ~others.str.starts_with('"'), lambda numbers: numbers.str.replace("[eE].*", ""))
        changes.append((at, _mask_leaves(others, _SCRAMBLE, context.take(at))))
    if len(at := np.flatnonzero(is_boolean.to_numpy())):
        # There are only two, so a result that followed from the value alone would give it away.
        drawn = context.key.digest(documents)[owners[at], 0] >> (
            np.arange(len(at)) - np.searchsorted(owners[at], owners[at])
        ).astype(np.uint64) % np.uint64(64)
        changes.append((at, pl.Series(["false", "true"]).gather(drawn & np.uint64(1))))
    return scattered(leaves, changes)


def mask_json(values: pl.Series, options: JsonOptions, context: Context) -> pl.Series:
    is_json = (
        values.str.json_path_match("$").is_not_null() | (values == "null")
        if context.kind == ColumnKind.TEXT
        else values.is_not_null()
    )
    changes = []
    if len(rows := np.flatnonzero(is_json.to_numpy())):
        changes.append((rows, _mask_documents(values.gather(rows), options, context.take(rows))))
    if len(rows := np.flatnonzero(~is_json.to_numpy())):
        changes.append((rows, _SCRAMBLE.apply_inside(values.gather(rows), context.take(rows))))
    return scattered(values, changes)


JSON = Technique(
    name="json",
    summary="Masks a JSON document part by part.",
    reveals="Its keys and structure, the type of each leaf, and what its rules reveal.",
    example='{"email": "ida@northmail.test", "theme": "dark", "pin": 4471}',
    example_options={"paths": {"$.email": "email", "$.theme": "keep"}},
    accepts=frozenset({ColumnKind.JSON, ColumnKind.TEXT}),
    options=JsonOptions,
    has_parts=True,
    sets_length=True,
    mask=mask_json,
)
