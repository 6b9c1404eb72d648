"""Finds the table and column that each written rule is about."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from connections.catalogue import Catalogue, Selection, Table, selection
from connections.names import Names, Place
from connections.stores.findings import Findings
from governance.errors import listing
from rules.rule import EMPTY, Rule, WrittenTable

STRAY_KEEPS = "The ruleset keeps what the source no longer has"


@dataclass
class Matched:
    rules: dict[Place, Rule] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)
    written_names: dict[str, str] = field(default_factory=dict)
    """This maps each table to its name as the ruleset spells it, or to the pattern that it matches."""
    absent_tables: dict[str, dict[str, Rule]] = field(default_factory=dict)
    """These are the rules of the selected tables that the source lacks."""
    absent_columns: dict[Place, Rule] = field(default_factory=dict)
    """These are the rules of the columns that their table lacks."""
    stray: list[str] = field(default_factory=list)
    """These absent tables and columns are only kept."""


def match(
    catalogue: Catalogue, ruleset: Mapping[str, WrittenTable], selected: Selection, findings: Findings
) -> Matched:
    """Match a ruleset's rules to the source's tables and columns.

    A masking rule that matches nothing is a problem, because the column that it misspells might be kept. A `keep` that
    matches nothing is only a warning.
    """
    matched = Matched()
    tables = {table.name: table for table in catalogue.tables}
    names = Names(tables, ignore_case=catalogue.ignores_case)
    exact = {names.find(written_name) for written_name in ruleset}
    for written_name, written in ruleset.items():
        rules = {} if written == EMPTY else {column: Rule.parse(rule) for column, rule in written.items()}
        name = names.find(written_name)
        fitting = fitting_files(written_name, tables) if catalogue.has_files and not name else []
        targets = [name] if name else [file for file in fitting if file not in exact]
        for found in targets:
            if other := matched.written_names.get(found):
                findings.problems.append(
                    f"The ruleset has rules for {found} under two spellings. Remove one."
                    if name
                    else f"Both {other} and {written_name} match {found}. Narrow one, or give the file its own rules."
                )
                continue
            matched.written_names[found] = written_name
            if written == EMPTY:
                matched.empty.add(found)
            _match_columns(tables[found], rules, matched, findings, ignore_case=catalogue.ignores_case)
        if name or fitting or written_name not in selected or catalogue.problems:
            continue
        matched.absent_tables[written_name] = rules
        if written == EMPTY or any(rule.masks for rule in rules.values()):
            findings.problems.append(
                f"There are rules for {written_name}, but the source has no such table.{names.hint(written_name)}"
            )
        else:
            matched.stray.append(written_name)
    if matched.stray:
        findings.warnings.append(f"{STRAY_KEEPS}: {listing(matched.stray)}.")
    return matched


def fitting_files(pattern: str, files: Iterable[str]) -> list[str]:
    """Return the files that a wildcard pattern matches. A name without wildcards matches none."""
    if not set(pattern) & set("*?["):
        return []
    fitting = selection([pattern.casefold()])
    return [file for file in files if file.casefold() in fitting]


def _match_columns(
    table: Table, rules: dict[str, Rule], matched: Matched, findings: Findings, *, ignore_case: bool
) -> None:
    """Add one table's rules to `matched`."""
    generated = {column.name for column in table.columns if column.is_generated}
    names = Names((column.name for column in table.columns), ignore_case=ignore_case)
    for written, rule in rules.items():
        name = names.find(written)
        place = Place(table.name, name or written)
        if not name:
            matched.absent_columns[place] = rule
        if place in matched.rules:
            findings.problems.append(f"{place} has two rules, under different spellings. Remove one.")
        elif name in generated and rule.masks:
            findings.problems.append(
                f"{place} is computed by the target. Remove its rule, and mask the columns that it is computed from."
            )
        elif name and name not in generated:
            matched.rules[place] = rule
        elif not name and rule.masks:
            findings.problems.append(
                f"There is a rule for {place}, but the table has no such column.{names.hint(written)}"
            )
        elif not name:
            matched.stray.append(str(place))
