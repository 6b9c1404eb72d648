"""Which tables a statement in the binary log may have changed. Its text holds values, and goes nowhere else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from connections.stores.sql.definitions import unquoted

_TOKENS = re.compile(
    r"""/\*M?!\d*|/\*.*?\*/|(?:--\s|\#)[^\n]*|'(?:[^'\\]++|\\.)*+'|(`(?:[^`]|``)*+`|"(?:[^"]|"")*+"|[\w$\x80-\uffff]+|\.)""",
    re.DOTALL,
)
_MOST_TOKENS = 100_000
_HARMLESS = ("GRANT", "REVOKE", "FLUSH", "OPTIMIZE", "INSTALL", "UNINSTALL", "SAVEPOINT", "RELEASE")
_HARMLESS_PAIRS = ("SET PASSWORD", "SET DEFAULT", "ANALYZE TABLE", "ANALYZE TABLES")
_DEFINING = ("CREATE", "ALTER", "DROP", "RENAME", "REPAIR", "TRUNCATE")
_WITHOUT_ROWS = {"VIEW", "TRIGGER", "FUNCTION", "PROCEDURE", "EVENT", "PACKAGE", "INDEX", "USER", "ROLE", "SERVER"}
_KINDS = {"TABLE", "TABLES", "DATABASE", "SCHEMA", "SEQUENCE", "TABLESPACE", *_WITHOUT_ROWS}


@dataclass(frozen=True)
class StatementEffect:
    tables: frozenset[str] | None = frozenset()
    """The tables that may have changed, or None if it could be any."""
    empties: bool = False


def effect_of(sql: bytes, default: str, database: str, fold: Callable[[str], str]) -> StatementEffect:
    """Return the effect on the tables of `database`. `default` is the session's database. All names are folded."""
    text = sql.decode(errors="replace")
    tokens = list(islice(filter(None, (found[1] for found in _TOKENS.finditer(text))), _MOST_TOKENS))
    words = [*(token.upper() for token in tokens), "", ""]
    if words[:2] == ["SET", "STATEMENT"] and "FOR" in words:  # settings for the statement that follows
        start = words.index("FOR") + 1
        tokens = tokens[start:]
        words = words[start:]

    def place(at: int) -> tuple[str, str]:
        while words[at] in ("IF", "NOT", "EXISTS"):
            at += 1
        first, *rest = (fold(unquoted(token)) for token in tokens[at : at + 3] or [""])
        return (first, rest[1]) if words[at + 1] == "." and rest[1:] else (default, first)

    def ours(starts: list[int]) -> frozenset[str] | None:
        names = frozenset(name for home, name in map(place, starts) if home == database)
        return None if any("\ufffd" in "".join(place(at)) for at in starts) else names

    verb = words[0]
    kind = next((word for word in words if word in _KINDS), "")
    if not verb or verb in _HARMLESS or f"{verb} {words[1]}" in _HARMLESS_PAIRS:
        return StatementEffect()
    if verb not in _DEFINING:  # a write, which views, triggers and functions may take anywhere
        is_servers_own = verb in ("INSERT", "REPLACE", "DELETE") and place(2)[0] == "mysql"
        is_servers_own |= verb == "UPDATE" and place(1)[0] == "mysql" and words[4:5] == ["SET"]
        return StatementEffect(frozenset() if is_servers_own else None)
    if verb == "TRUNCATE":
        return StatementEffect(ours([1 + (words[1] == "TABLE")]), empties=True)
    if kind in ("DATABASE", "SCHEMA"):
        is_dropped = (verb == "DROP" or words[1] == "OR") and place(words.index(kind) + 1)[1] == database
        return StatementEffect(None if is_dropped else frozenset())
    if kind not in ("TABLE", "TABLES"):
        return StatementEffect()
    if verb == "CREATE" and "SELECT" in words:
        return StatementEffect(None)
    if verb in ("CREATE", "ALTER"):
        return StatementEffect(ours([at + 1 for at, word in enumerate(words) if word == "TABLE"]))
    return StatementEffect(ours([at for at in range(1, len(tokens)) if words[at - 1] != "."]))
