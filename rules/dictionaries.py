"""Saves and deletes dictionaries, and reads their entries."""

import hashlib

import polars as pl

from connections.models import Side
from connections.opening import open_store
from connections.services import identify, named_connection
from connections.stores.capabilities import Source
from connections.tables import read_table
from governance.audit.chain import audited, record
from governance.canonical import canonical_json
from governance.edits import State, delete_input, record_change
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from masking.techniques.substitute import BUILT_IN
from rules.dictionary_entries import DictionarySpec, as_entries, written_entries
from rules.models import Dictionary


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
    if dictionary.connection:
        identify(dictionary.connection)
        with open_store(dictionary.connection, Source) as source:
            return as_entries(read_table(source, dictionary.table))
    return written_entries(dictionary.columns, dictionary.rows)
