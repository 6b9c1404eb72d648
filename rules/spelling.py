"""Finds a source's tables by the names that another product gives them."""

from collections import defaultdict
from collections.abc import Iterable


def bare_name(table: str) -> str:
    """Return the name without its schema, folder, ending or letter case."""
    stem = table.casefold().removesuffix(".csv")
    return stem.rpartition(".")[2].rpartition("/")[2]


class TableNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        for name in names:
            folded = name.casefold()
            for spelling in {folded, folded.removesuffix(".csv"), bare_name(name)}:
                self._by_spelling[spelling].append(name)

    def candidates(self, written: str) -> list[str]:
        """Return the tables that a written name could mean. Its schema may be missing or differ."""
        folded = written.casefold()
        return self._by_spelling.get(folded) or self._by_spelling.get(folded.rpartition(".")[2], [])
