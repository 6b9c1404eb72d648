"""Reads the MAP and TABLE statements of an Oracle GoldenGate parameter file."""

from governance.errors import Refusal
from rules.importers.draft import Draft, Untranslatable
from rules.importers.goldengate_sql import Translator, rule_for
from rules.importers.parameter_files import Part, Statement, keyword_of, listed_in, names_in, statements_in, unquoted

# These can change or hold back any column, in ways that the statements do not show.
_AFFECT_ALL_COLUMNS = {"COLMATCH", "CUSEREXIT", "INCLUDE", "OBEY", "MACRO", "TABLEEXCLUDE", "MAPEXCLUDE"}
_HARMLESS_CLAUSES = {"TARGET", "KEYCOLS", "COLMAP", "SQLEXEC"}


def read_parameters(content: bytes, draft: Draft) -> None:
    statements = list(statements_in(content))
    maps = [statement for statement in statements if statement.parts]
    if not maps:
        raise Refusal("The file has no MAP or TABLE statement. Give an Extract's or a Replicat's parameter file.")
    unseen = [statement for statement in statements if statement.keyword in _AFFECT_ALL_COLUMNS]
    for statement in unseen:
        draft.note_untranslated(
            f"Line {statement.line}, {statement.keyword}", "it may touch any column, so USEDEFAULTS keeps none"
        )
    for statement in maps:
        _read_map(statement, draft, may_keep=not unseen)


def _read_map(statement: Statement, draft: Draft, *, may_keep: bool) -> None:
    first, *clauses = statement.parts
    written = unquoted("".join(item for item in first if isinstance(item, str)))
    where = f"Line {statement.line}, {written[:200]}"
    try:
        if len(first) != 1 or set(written) & set("*?#"):
            raise Untranslatable("only a table's own name is read, not a pattern")
        table = draft.table(written)
    except Untranslatable as why:
        draft.note_untranslated(where, why, None, frozenset().union(*map(names_in, statement.parts)))
        return
    translator = Translator(draft, table, written)
    mappings = _mappings(clauses)
    for clause in clauses:
        keyword = keyword_of(clause)
        try:
            if keyword == "SQLEXEC":
                translator.read_query(clause)
            elif keyword not in _HARMLESS_CLAUSES or (keyword == "TARGET" and len(clause) > 2):
                may_keep &= keyword in ("FILTER", "WHERE", "COLSEXCEPT", "TOKENS")
                raise Untranslatable("a ruleset has no equivalent")
        except Untranslatable as why:
            draft.note_untranslated(f"{where}, {keyword}", why, table, _touched_by(clause))
    for mapping in (mapping for mapping in mappings if keyword_of(mapping) != "USEDEFAULTS"):
        target = unquoted(mapping[0]) if isinstance(mapping[0], str) else ""
        try:
            if mapping[1:2] != ["="]:
                raise Untranslatable("it is not of the form column = value")
            column = draft.column(table, target)
            draft.rule(table, column, rule_for(column, translator.sql(mapping[2:])))
        except Untranslatable as why:
            draft.note_untranslated(f"{where}.{target}", why, table, names_in(mapping))
    if may_keep and (not mappings or "USEDEFAULTS" in map(keyword_of, mappings)):
        _keep_the_rest(draft, table, where)


def _touched_by(clause: Part) -> frozenset[str]:
    if keyword_of(clause) != "SQLEXEC":
        return names_in(clause[1:])
    return frozenset().union(*(names_in(option[1:]) for option in listed_in(clause)))  # ID is no column here


def _mappings(clauses: list[Part]) -> list[Part]:
    return [mapping for clause in clauses if keyword_of(clause) == "COLMAP" for mapping in listed_in(clause)]


def _keep_the_rest(draft: Draft, table: str, where: str) -> None:
    if inventoried := draft.inventoried(table):
        for column in inventoried.stored_columns:
            draft.rule(table, column.name, "keep")
    else:
        draft.note_untranslated(
            where, "its other columns are copied unmasked, but without a source their names are not known"
        )
