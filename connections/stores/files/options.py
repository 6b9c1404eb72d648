"""What an address declares of its files. Whatever it leaves out is worked out, or taken from the original."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl

from connections.stores.address import AddressField
from governance.errors import Refusal

TRAIL = "debezium"
DUMP_ENDINGS = {"sql": ".sql", "sql.gz": ".sql.gz", "pg_dump": ".dump"}
_TABLE_FORMATS = ("csv", "tsv", "parquet", "jsonl", "xlsx", "fixed", "csv.gz", "tsv.gz", "jsonl.gz", "fixed.gz")
_FORMATS = (*_TABLE_FORMATS, *DUMP_ENDINGS, TRAIL)
SETTINGS = (
    AddressField(
        "format",
        "Format",
        "What a target writes, or what a source's .txt and .dat files are. sql, sql.gz and pg_dump hold a whole "
        "database in one file. debezium is a trail of changes.",
        choices=_FORMATS,
    ),
    AddressField("encoding", "Encoding", "Such as cp1251. UTF-8, UTF-16 and Windows-1252 are recognised."),
    AddressField("separator", "Separator", "One character. Commas, semicolons, tabs and bars are recognised."),
    AddressField("quote", "Quote", 'One character, or none. Usually ".'),
    AddressField("escape", "Escape", "Without one, a quote inside quotes is doubled.", choices=("backslash",)),
    AddressField("header", "Header line", "Its number, or none."),
    AddressField("trailer", "Trailer lines", "How many lines follow the last row."),
    AddressField("columns", "Columns", "Such as id,name,born. For fixed width: id:6,name:30,born:10."),
)


@dataclass(frozen=True)
class FileOptions:
    format: str = ""
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    """The quote mark. It is empty if nothing is quoted."""
    backslash: bool = False
    header: int | None = None
    """The number of the header's line, or 0 if there is no header."""
    trailer: int | None = None
    columns: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()
    expected_names: tuple[str, ...] = ()
    """A row of nothing but these, or with half of them, is a header. They come from the plan, not from the address."""
    is_upload: bool = False
    """An upload has no address to declare a header, so its first row is one unless it looks like data."""

    @classmethod
    def of(cls, given: Mapping[str, str], others: Sequence[str] = ()) -> Self:
        known = sorted([*(setting.name for setting in SETTINGS), *others])
        if set(given) - set(known):
            raise Refusal(f"The address may carry only these options: {', '.join(known)}.")
        if not re.fullmatch("[1-9][0-9]?|none", given.get("header", "1")):
            raise Refusal("header is the number of the line that names the columns, from 1 to 99, or none.")
        if not re.fullmatch("[0-9]{1,2}", given.get("trailer", "0")):
            raise Refusal("trailer is the number of lines after the last row, from 0 to 99.")
        if given.get("escape", "backslash") != "backslash":
            raise Refusal("escape can only be backslash. Leave it out where quotes are doubled.")
        quote = given.get("quote", '"')
        separator = given.get("separator", ",")
        if quote != "none" and not re.fullmatch(r"""["'`~^$%&*#@!]""", quote):
            raise Refusal("The quote must be one punctuation mark, such as ', or none.")
        if len(separator) != 1 or not separator.isascii() or separator in ("\r", "\n", " ", quote):
            raise Refusal("The separator must be one ASCII character, such as ; or %09 for a tab.")
        if separator == "\\" and "escape" in given:
            raise Refusal("A backslash cannot be both the separator and the escape.")
        try:
            b"a".decode(given.get("encoding", "utf-8"), "replace")
        except (LookupError, ValueError):
            raise Refusal("The encoding is not known. Use a name such as cp1251 or shift_jis.") from None
        columns, widths = _columns(given["columns"]) if "columns" in given else ((), ())
        if (chosen := given.get("format", "fixed" if widths else "")) not in ("", *_FORMATS):
            raise Refusal(f"The format must be one of {', '.join(_FORMATS)}.")
        if chosen.startswith("fixed") != bool(widths):
            raise Refusal("Fixed width, and no other format, needs a width for each column: columns=id:6,name:30.")
        header = given.get("header", "none" if columns else None)
        return cls(
            chosen,
            given.get("encoding"),
            given.get("separator"),
            "" if quote == "none" else given.get("quote"),
            "escape" in given,
            None if header is None else 0 if header == "none" else int(header),
            int(given["trailer"]) if "trailer" in given else None,
            columns,
            widths,
        )

    @property
    def is_exact(self) -> bool:
        """Whether the address describes the files, so that no line of them is taken for a note or a mistake."""
        return self.backslash or self.trailer is not None or self.header == 0 or bool(self.columns)


def _columns(declared: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    parts = [re.split(r":\s*(?=[0-9]{1,5}$)", part.strip()) for part in declared.split(",")]
    names = tuple(part[0].strip() for part in parts)
    widths = tuple(int(part[1]) for part in parts if part[1:])
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        raise Refusal("columns must give each column a name of its own, with commas between them.")
    if widths and (len(widths) < len(names) or not all(widths)):
        raise Refusal("Give every column a width of 1 or more, as in columns=id:6,name:30.")
    return names, widths


def _format_in(url: str) -> str:
    return dict(parse_qsl(url.partition("?")[2])).get("format", "")


def is_trail(url: str) -> bool:
    """Tell whether the address names a trail of changes, and not files that are tables."""
    return _format_in(url) == TRAIL


def is_dump(url: str) -> bool:
    """Tell whether the address names a place for dumps, each of which is a whole database."""
    return _format_in(url) in DUMP_ENDINGS


def contents_of(url: str) -> str:
    if is_dump(url):
        return f"a dump ({_format_in(url)})"
    return "the trail" if is_trail(url) else "the files"
