"""Saves and deletes dictionaries, and reads their entries."""

import hashlib
from typing import Annotated, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator

from connections.models import NAME_PATTERN, Side
from connections.opening import open_store
from connections.services import Name, identify, named_connection
from connections.stores.capabilities import Source
from connections.tables import read_table, read_upload
from governance.audit.chain import audited, record
from governance.canonical import canonical_json
from governance.edits import State, delete_input, record_change
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from masking.techniques.substitute import BUILT_IN
from rules.models import Dictionary

_Cell = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]


class DictionarySpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    connection: str | None = None
    table: Name | None = None
    columns: list[Name] = Field(default=[], max_length=100)
    rows: list[list[_Cell]] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in BUILT_IN:
            raise ValueError(f"{self.name} is built in. Choose another name")
        given = tuple(map(bool, (self.connection, self.table, self.columns, self.rows)))
        if given not in ((True, True, False, False), (False, False, True, True)):
            raise ValueError("A dictionary is either a connection and a table, or a file of columns and rows")
        if len({name.casefold() for name in self.columns}) < len(self.columns):
            raise ValueError("Two columns have one name. Rename one")
        for number, row in enumerate(self.rows, 1):
            if len(row) != len(self.columns):
                raise ValueError(f"Row {number} must have {len(self.columns)} values, one for each column")
        return self

    @classmethod
    def of_file(cls, name: str, content: bytes) -> Self:
        frame = read_upload(content)
        return cls(name=name, columns=frame.columns, rows=[list(row) for row in frame.rows()])


@audited()
def save_dictionary(*, actor: User, spec: DictionarySpec) -> tuple[Dictionary, bool]:
    """Return the dictionary, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    dictionary = Dictionary.objects.filter(name=spec.name).first() or Dictionary(name=spec.name)
    before = _state(dictionary) if dictionary.pk else None
    dictionary.connection = named_connection(spec.connection, Side.SOURCE) if spec.connection else None
    dictionary.table = spec.table or ""
    dictionary.columns = spec.columns
    dictionary.rows = spec.rows
    dictionary.save()
    return dictionary, record_change(dictionary, actor=actor, before=before, after=_state(dictionary))


@audited()
def delete_dictionary(*, actor: User, dictionary: Dictionary) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(dictionary, actor=actor, before=_state(dictionary))


def _state(dictionary: Dictionary) -> State:
    """Return what the audit trail records of a dictionary: a digest of its entries, never the entries."""
    digest = hashlib.sha256(canonical_json({"rows": dictionary.rows}).encode()).hexdigest()[:16]
    state = dictionary.as_policy()
    if dictionary.rows:
        state["rows"] = f"{len(dictionary.rows)}, digest {digest}"
    return state


def named_dictionary(name: str) -> Dictionary:
    if found := Dictionary.objects.select_related("connection").filter(name=name).first():
        return found
    raise Refusal(f"There is no dictionary {name}. Add it, or use one of {', '.join(BUILT_IN)}.")


def dictionary_at(name: str, connection: str) -> Dictionary:
    """Return the dictionary of this name, for a job whose dictionary connection is `connection`.

    If the job has one, a dictionary that is a table is read there, and any table there serves as the dictionary of its
    name.
    """
    if not connection:
        return named_dictionary(name)
    found = Dictionary.objects.filter(name=name).first() or Dictionary(name=name, table=name)
    if found.table:
        found.connection = named_connection(connection, Side.SOURCE)
    return found


def view_entries(*, actor: User, dictionary: Dictionary) -> pl.DataFrame:
    """Return a dictionary's entries for a user to see.

    Entries on a connection are real rows of a source, so reading them is audited as a preview.
    """
    require(actor, Permission.VIEW_SETUP)
    if dictionary.connection:
        require(actor, Permission.PREVIEW_ROWS)
        record(
            "preview.viewed",
            actor=actor,
            subject=dictionary.connection,
            table=dictionary.table,
            dictionary=dictionary.name,
        )
    return entries_of(dictionary)


def entries_of(dictionary: Dictionary) -> pl.DataFrame:
    """Return a dictionary's entries, sorted and distinct so that their stored order changes no result.

    A first column that only numbers the rows is left out.
    """
    if dictionary.connection:
        identify(dictionary.connection)
        with open_store(dictionary.connection, Source) as source:
            frame = read_table(source, dictionary.table)
    else:
        frame = pl.DataFrame(dictionary.rows, dict.fromkeys(dictionary.columns, pl.String), orient="row")
    serials = frame.to_series().cast(pl.Int64, strict=False).sort()
    if frame.width > 1 and serials.equals(pl.int_range(1, len(frame) + 1, eager=True)):
        frame = frame[:, 1:]
    return frame.unique().sort(pl.all())
