"""Finds the tables of people: those that a subset samples, and the small ones of staff that it copies whole."""

from dataclasses import dataclass

from connections.names import Names
from governance.errors import Refusal
from masking.info_types import InfoType
from runs.subset_drafts.names import Relationship, Subject, is_named_as_staff, relation_of, subject_of
from runs.subset_drafts.source import DraftedSource

IDENTIFYING = {
    InfoType.PERSON_NAME,
    InfoType.EMAIL_ADDRESS,
    InfoType.USER_NAME,
    InfoType.PHONE_NUMBER,
    InfoType.STREET_ADDRESS,
    InfoType.DATE_OF_BIRTH,
    InfoType.US_SOCIAL_SECURITY_NUMBER,
}
_MOST_STAFF = 1000
_CUSTOMERS_FOR_EACH_USER = 5


@dataclass(frozen=True)
class People:
    sampled: list[str]
    """The largest is first."""
    staff: list[str]


def find_people(source: DraftedSource, named: str | None = None) -> People:
    """`named` is the table that the user wants to start from."""
    candidates = _candidates(source)
    roots = [name for name in candidates if not _describes_others(source, name, candidates)] or candidates
    roots.sort(key=source.row_count, reverse=True)
    if named:
        main = _table_named(source, named)
    elif roots:
        main = roots[0]
    else:
        raise Refusal(
            "No table of people was found, so there is nothing to draft a subset from. Name the table to start from "
            "with --subset-from TABLE, or leave out --subset to copy every row."
        )
    others = [name for name in roots if name != main]
    most_staff = min(_MOST_STAFF, source.row_count(main) // 2)
    small = [name for name in others if source.row_count(name) <= most_staff]
    sampled = [] if named else [name for name in others if name not in small]
    return People([main, *sampled], [name for name in small if logs_in(source, name) or is_named_as_staff(name)])


def logs_in(source: DraftedSource, table: str) -> bool:
    return InfoType.PASSWORD in source.info_types(table) and subject_of(table) == Subject.PERSON


def _table_named(source: DraftedSource, written: str) -> str:
    names = Names(source.tables, ignore_case=source.catalogue.ignores_case)
    if found := names.find(written):
        return found
    raise Refusal(
        f"--subset-from names {written}, which is no table whose rows are copied.{names.hint(written, 'name')}"
    )


def _candidates(source: DraftedSource) -> list[str]:
    """Tables that are named for people come first. Failing those, any that holds people and is referred to will do."""
    personal = [name for name in source.tables if source.info_types(name) & {*IDENTIFYING, InfoType.PASSWORD}]
    if named := [name for name in personal if subject_of(name) == Subject.PERSON]:
        return named
    parents = {reference.parent for reference in source.references if reference.parent != reference.table}
    unknown = [name for name in personal if subject_of(name) == Subject.UNKNOWN]
    return [name for name in unknown if name in parents or len(source.tables) == 1]


def _describes_others(source: DraftedSource, table: str, candidates: list[str]) -> bool:
    """A user's customer profile describes that user. The many customers whom a few users look after do not."""
    for reference in source.references_of(table):
        is_owned = relation_of(reference.columns[-1]) >= Relationship.AUTHOR
        if is_owned and reference.parent in candidates and reference.parent != table:
            owners = source.row_count(reference.parent)
            if owners > _MOST_STAFF or source.row_count(table) <= _CUSTOMERS_FOR_EACH_USER * owners:
                return True
    return False
