"""Changes to connections, and the checks of where they lead."""

from contextlib import suppress
from typing import Annotated

from django.db import DatabaseError, transaction
from django.db import connection as own_database
from django.utils import timezone
from pydantic import AfterValidator, Field, SecretStr

from connections import opening
from connections.addresses import decompose, setting_of, takes_user_reference, user_of, with_user
from connections.catalogue import Catalogue, Selection, selection
from connections.demands import Demands
from connections.models import Connection, Inventory, Side
from connections.names import NAME_PATTERN
from connections.opening import PASSWORD_PURPOSE, address_of, parse_address, read_catalogue
from connections.stores import store_for
from connections.stores.base import Probe, overlap
from connections.stores.sql.postgres.server import IDENTITY
from governance.audit.chain import audited, record
from governance.edits import State, delete_input, keep_differences, record_change
from governance.errors import Refusal
from governance.models import User
from governance.queues import is_in_reach, queue_named
from governance.roles import Permission, require
from governance.secrets import references, ties
from governance.secrets.references import is_reference
from governance.secrets.sealing import seal, unseal
from governance.secrets.vault import VaultSecret

_OF_THE_TRANSPORT = {"sslmode", "sslrootcert", "channel_binding", "connect_timeout", "encryption", "protocol"}


class ConnectionSpec(Demands, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    role: Side
    url: str = Field(max_length=2000, pattern=r"^[^\x00]*$", repr=False)
    user: str | None = Field(default=None, max_length=1000, pattern=r"^[^\x00]*$")
    """A name or a reference, for an address without one. None leaves a stored reference as it is."""
    password: SecretStr | None = None
    """None leaves the stored one as it is; an empty one removes it."""
    queue: Annotated[str, AfterValidator(queue_named)] | None = None
    """The queue of the only workers that can reach it. None leaves it as it is, and an empty one means any worker."""
    officers: int | None = Field(default=None, ge=1, le=2)
    most_readers: int | None = Field(default=None, ge=1, le=64)


@audited()
def save_connection(*, actor: User | None, spec: ConnectionSpec) -> tuple[Connection, bool]:
    """Return the connection, and whether anything changed. Without an actor, this is the operator at the shell."""
    if actor:
        require(actor, Permission.EDIT_SETUP)
    connection = Connection.objects.filter(name=spec.name).first() or Connection(name=spec.name, role=spec.role.value)
    before = _state(connection) if connection.pk else None
    if connection.role != spec.role:
        raise Refusal(f"It is a {connection.role} and cannot become a {spec.role}. Add a connection of another name.")
    url, user_reference = _with_user(spec, connection.user_reference)
    queue = connection.queue if spec.queue is None else spec.queue
    store = store_for(url)
    address = parse_address(url, user_reference, queue)
    if not user_reference and not user_of(address.url) and (user := setting_of(store, "user")) and user.is_required:
        raise Refusal(f"The address must name a user, as in {store.example}, unless user is given beside it.")
    if connection.pk and (connection.url, connection.queue) != (address.url, queue):
        connection.identity = ""
        connection.may_be_replica = False
        if connection.queue != queue or _contents_named(connection.url) != _contents_named(address.url):
            Inventory.objects.filter(connection=connection).delete()
        if connection.sealed_password and not _has_server(connection, address.server):
            connection.sealed_password = ""
    connection.url = address.url
    connection.user_reference = user_reference
    connection.queue = queue
    password = address.password or (None if spec.password is None else spec.password.get_secret_value())
    if (password or user_reference) and not address.server:
        raise Refusal(f"A connection to {store.label} takes no password. Leave it out.")
    if any(VaultSecret.at(text or "") for text in (password, spec.user)):
        raise Refusal("That is the address of a secret in a vault. Write keyvault: before it.")
    password = references.checked(password) if password and is_reference(password) else password
    is_new_password = password is not None and not _has_password(connection, password)
    if is_new_password:
        connection.sealed_password = seal(password, purpose=PASSWORD_PURPOSE) if password else ""
    _set_demands(connection, spec)
    connection.save()
    after = _state(connection)
    if is_new_password and before and after["password"] == before["password"]:
        after["password"] = "(changed)"  # noqa: S105
    if before and connection.source_name:
        keep_differences(before, after, "info_types")
    return connection, record_change(connection, actor=actor, before=before, after=after)


def _with_user(spec: ConnectionSpec, stored_reference: str) -> tuple[str, str]:
    """Return the address, and the reference that stands for its user if it names none."""
    url = spec.url.strip()
    user = (spec.user or "").strip()
    store = store_for(url)
    if not setting_of(store, "user"):
        if user:
            raise Refusal(f"A connection to {store.label} takes no user. Leave it out.")
        return url, ""
    if named := user_of(url):
        if is_reference(named):
            raise Refusal("A reference cannot be inside the address. Give it as user.")
        if user not in ("", named):
            raise Refusal("The address names a user, and user names another. Remove one.")
        return url, ""
    if is_reference(user):
        if not takes_user_reference(store):
            raise Refusal(f"In {store.label}, the user names the host, so it cannot be a reference. Give the name.")
        return url, seal(user, purpose=PASSWORD_PURPOSE)
    return with_user(url, user), stored_reference if spec.user is None and takes_user_reference(store) else ""


def _contents_named(url: str) -> tuple[str, dict[str, str]]:
    """Return the parts of an address that decide which tables it leads to."""
    store = store_for(url)
    parts = decompose(store, url)
    return store.label, {name: value for name, value in parts.items() if name not in _OF_THE_TRANSPORT}


def _has_server(connection: Connection, server: str) -> bool:
    try:
        return address_of(connection).server == server
    except Refusal:  # the operator no longer allows the old address
        return False


def _set_demands(connection: Connection, spec: ConnectionSpec) -> None:
    if connection.role != Side.SOURCE and (spec.officers == 2 or spec.profiles or spec.info_types):
        raise Refusal("Officers, profiles and info types belong to a source. Set them there.")
    connection.officers = spec.officers or connection.officers
    connection.most_readers = spec.most_readers or connection.most_readers
    if spec.profiles is not None:
        connection.profiles = sorted({profile.value for profile in spec.profiles})
    labels = connection.info_types | spec.model_dump(mode="json", include={"info_types"})["info_types"]
    connection.info_types = {table: columns for table, columns in labels.items() if columns}


def _state(connection: Connection) -> State:
    return {"password": "(stored)" if connection.sealed_password else None, **connection.as_policy()}


def _has_password(connection: Connection, password: str) -> bool:
    sealed = connection.sealed_password
    return password == (unseal(sealed, purpose=PASSWORD_PURPOSE) if sealed and not is_reference(sealed) else sealed)


@audited()
def delete_connection(*, actor: User, connection: Connection) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(connection, actor=actor, before=_state(connection))


def identify(connection: Connection) -> Probe:
    """Find the place that the connection leads to, and refuse one that it must not be."""
    probe = opening.probe(connection, as_target=connection.role != Side.SOURCE)
    if overlap(probe.identity, _own_identity()):
        raise Refusal("This is maskgov's own database. Point the connection at another.")
    if connection.role != Side.SOURCE:
        for source in Connection.objects.filter(role=Side.SOURCE):
            if overlap(probe.identity, source.identity) or source.url == connection.url:
                raise Refusal(
                    f"This is the source {source} under another name, its primary, or a folder that overlaps it. "
                    f"A source is never written: point the {connection.role} somewhere else. {probe.if_cloned}".strip()
                )
    if (connection.identity, connection.may_be_replica) != (probe.identity, probe.may_be_replica):
        Connection.objects.filter(pk=connection.pk, url=connection.url, queue=connection.queue).update(
            identity=probe.identity, may_be_replica=probe.may_be_replica
        )
    return probe


def replica_sources() -> tuple[str, ...]:
    """Name the sources whose primary a target could be. No plan holds them, since they change unasked."""
    replicas = Connection.objects.filter(role=Side.SOURCE, may_be_replica=True).order_by("name")
    return tuple(map(str, replicas))


def _own_identity() -> str:
    if own_database.vendor != "postgresql":
        return ""
    with own_database.cursor() as cursor:
        cursor.execute(IDENTITY)
        return str(cursor.fetchone()[0])


def check_connection(*, actor: User | None, connection: Connection) -> str:
    """Return what was found. A source's inventory is read again."""
    if actor:
        require(actor, Permission.EDIT_SETUP)
    try:
        probe = identify(connection)
        summary = " ".join([probe.summary, *probe.notes])
        catalogue = read_catalogue(connection, selection([])) if connection.role == Side.SOURCE else None
    except Refusal as refusal:
        record("connection.test_failed", actor=actor, subject=connection, problems=refusal.problems)
        raise
    with audited():
        if catalogue:
            store_inventory(connection, catalogue)
            summary += f" Tables found: {len(catalogue.tables)}."
        record("connection.tested", actor=actor, subject=connection, result=summary)
    return summary


def try_connection(*, actor: User, spec: ConnectionSpec) -> str:
    """Test the connection as saving would leave it, and save nothing. So no stored password goes to another host."""
    with audited():
        saved = Connection.objects.filter(name=spec.name).first()
        typed, is_changed = save_connection(actor=actor, spec=spec)
        transaction.set_rollback(True)
    unsaved = " What you typed is not saved yet." if is_changed else ""
    if saved and _log_in_of(saved) == _log_in_of(typed):
        return check_connection(actor=actor, connection=saved) + unsaved
    if not is_in_reach(typed.queue):
        raise Refusal(f"Workers of the queue {typed.queue} can test only what is saved. Save it, then test it.")
    if ties.untied((typed.user_reference, typed.sealed_password), address_of(typed).server, ties.all_ties()):
        raise Refusal("Its secrets are not tied to this host yet. Save it, so that an officer can approve that.")
    try:
        probe = identify(typed)
    except Refusal as refusal:
        record("connection.test_failed", actor=actor, subject=typed, unsaved_url=typed.url, problems=refusal.problems)
        if saved and saved.sealed_password and not typed.sealed_password:
            raise Refusal(*refusal.problems, "The stored password is never sent to another host. Type it.") from None
        raise
    summary = " ".join([probe.summary, *probe.notes])
    record("connection.tested", actor=actor, subject=typed, unsaved_url=typed.url, result=summary)
    return summary + unsaved


def _log_in_of(connection: Connection) -> tuple[str, ...]:
    return connection.url, connection.user_reference, connection.sealed_password, connection.queue


def store_inventory(source: Connection, catalogue: Catalogue) -> None:
    Inventory.objects.update_or_create(connection=source, defaults={"document": catalogue.model_dump(mode="json")})


def is_inventory_behind(source: Connection, seen: Catalogue, selected: Selection) -> bool:
    """Whether the selected tables, as they were just seen, have other columns than the source's inventory says."""
    inventory = Inventory.objects.filter(connection=source).first()
    return inventory is not None and _columns_of(inventory.catalogue, selected) != _columns_of(seen, selected)


def _columns_of(catalogue: Catalogue, selected: Selection) -> set[tuple[str, str, str]]:
    tables = (table for table in catalogue.tables if table.name in selected)
    return {(table.name, column.name, column.type) for table in tables for column in table.columns}


def refresh_inventory(source: Connection) -> None:
    """Read a changed source's inventory again, so that the rule pages show the change. A failure leaves the old one."""
    present = Inventory.objects.filter(connection=source, connection__url=source.url, connection__queue=source.queue)
    with suppress(Refusal, DatabaseError):
        if present.exists():
            catalogue = read_catalogue(source, selection([]))
            present.update(document=catalogue.model_dump(mode="json"), read_at=timezone.now())


def named_connection(name: str, role: Side) -> Connection:
    connection = Connection.objects.filter(name=name).first()
    if not connection:
        raise Refusal(f"There is no connection {name}. Add it, or correct the name.")
    if connection.role != role:
        raise Refusal(f"{name} is a {connection.role}, and cannot serve as a {role.value}.")
    return connection


def aliases_of(source: Connection, identity: str) -> list[Connection]:
    """Return every source connection to this place, with `source` last, so that a second name escapes no demand."""
    others = Connection.objects.filter(role=Side.SOURCE).exclude(pk=source.pk)
    return [*(other for other in others if overlap(identity, other.identity) or other.url == source.url), source]
