"""Collects the rules that an import finds, under the source's own names if there is an inventory."""

from collections import defaultdict

from connections.catalogue import Catalogue, Table
from connections.names import Names
from governance.errors import Refusal
from masking.step import WrittenRule
from rules.rule import Rule
from rules.spelling import TableNames, bare_name


class Untranslatable(Exception):
    """Says why a part of a file cannot be translated. Its message is the end of a sentence."""


class Draft:
    def __init__(self, catalogue: Catalogue | None) -> None:
        self.has_inventory = catalogue is not None
        self.untranslated: list[str] = []
        self._tables = {table.name: table for table in catalogue.tables} if catalogue else {}
        self._table_names = TableNames(self._tables)
        self._names: dict[str, Names] = {}
        self._rules: dict[str, dict[str, WrittenRule]] = defaultdict(dict)
        self._without_rule: dict[str | None, set[str]] = defaultdict(set)

    def table(self, written: str) -> str:
        """Return the source's name for a table. The schema may be missing or differ, if only one table fits."""
        if not self.has_inventory or written in self._tables:
            return written
        found = self._table_names.candidates(written)
        if len(found) != 1:
            raise Untranslatable(f"it could be {' or '.join(found)}" if found else "the source has no such table")
        return found[0]

    def inventoried(self, table: str) -> Table | None:
        return self._tables.get(table)

    def column(self, table: str, written: str) -> str:
        if table not in self._tables:
            return written
        if table not in self._names:
            self._names[table] = Names((column.name for column in self._tables[table].stored_columns), ignore_case=True)
        name = self._names[table].find(written)
        if not name:
            raise Untranslatable(f"the source's table has no column {written}")
        return name

    def rule(self, table: str, column: str, written: WrittenRule) -> None:
        """Add a column's rule. A mask wins over `keep`, and two different masks are untranslatable."""
        try:
            rule = Rule.parse(written).as_written()
        except Refusal as refusal:
            raise Untranslatable(str(refusal).rstrip(".")) from None
        earlier = self._rules[table].get(column, "keep")
        if "keep" not in (earlier, rule) and earlier != rule:
            raise Untranslatable("the file masks it in two different ways")
        self._rules[table][column] = earlier if rule == "keep" else rule

    def note_untranslated(
        self, what: str, why: object, table: str | None = None, touched: frozenset[str] = frozenset()
    ) -> None:
        """Note what could not be translated, and leave the `touched` columns without a rule.

        Without `table`, that goes for the columns of those names in every table.
        """
        self.untranslated.append(f"{what}: {why}.")
        self._without_rule[table] |= {name.casefold() for name in touched}

    @property
    def not_kept(self) -> dict[str, list[str]]:
        """Return the columns that the file masks or may mask, in the form of `Ruleset.not_kept_by_import`."""
        found: dict[str, set[str]] = defaultdict(set)
        for table, names in self._without_rule.items():
            found[bare_name(table or "")] |= names
        for table, rules in self._rules.items():
            found[bare_name(table)] |= {name.casefold() for name, rule in rules.items() if rule != "keep"}
        return {table: sorted(names) for table, names in found.items() if names}

    @property
    def tables(self) -> dict[str, dict[str, WrittenRule]]:
        return {
            table: {
                name: rule
                for name, rule in rules.items()
                if name.casefold() not in self._without_rule[table] and name.casefold() not in self._without_rule[None]
            }
            for table, rules in self._rules.items()
        }
