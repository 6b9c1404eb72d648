"""The one way to what is behind a connection. A referenced user name is redacted from all that leaves it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.db import connection as own_database

from connections import questions, remote_calls
from connections.addresses import with_user
from connections.catalogue import Catalogue, Selection
from connections.models import Connection
from connections.stores import store_at, store_for
from connections.stores.access import AccessPolicy
from connections.stores.address import Address
from connections.stores.base import Probe, Store
from connections.stores.capabilities import Capability, Source, use_as
from connections.stores.files.store import FileStore
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from connections.stores.reading import Reader
from connections.user_name_redaction import UserNameRedaction
from governance.audit import signatures
from governance.audit.public_keys import is_signed_by
from governance.errors import Refusal
from governance.queues import is_in_reach
from governance.secrets.references import is_reference
from governance.secrets.sealing import unseal

PASSWORD_PURPOSE = "connection password"  # noqa: S105


def access_policy() -> AccessPolicy:
    own = [settings.MASKGOV_HOME, settings.MASKGOV_CHECKPOINTS]
    if own_database.vendor == "sqlite":
        own.append(Path(own_database.settings_dict["NAME"]))
    return AccessPolicy(
        settings.MASKGOV_FILE_ROOTS,
        own,
        settings.MASKGOV_BUCKET_ROOTS,
        settings.MASKGOV_CLOUD_IDENTITY,
        trusted_keys=[signatures.public_key(), *settings.MASKGOV_TRAIL_KEYS],
        sign=signatures.signed,
        is_genuine=lambda document: is_signed_by(str(document.get("public_key")), document),
    )


def parse_address(url: str, user_reference: str, queue: str) -> Address:
    # A queue's workers have roots of their own, which are checked when the store is opened there.
    allowed = AccessPolicy([Path("/")], bucket_roots=[url]) if queue else access_policy()
    if not user_reference:
        return store_for(url).parse(url, allowed)
    address = store_for(url).parse(with_user(url, "someone"), allowed)
    return replace(address, url=with_user(address.url, ""))


def address_of(connection: Connection) -> Address:
    return parse_address(connection.url, connection.user_reference, connection.queue)


@contextmanager
def open_store(connection: Connection, capability: type[Capability]) -> Iterator[Capability]:
    """Open the store in this process. Catch refusals outside the block: they are redacted as they leave it."""
    store, redaction = _local_store(connection)
    with redaction.of_refusals():
        yield use_as(store, capability)


@contextmanager
def read_source(connection: Connection, selected: Selection) -> Iterator[Reader]:
    with open_store(connection, Source) as source, source.read(selected) as reader:
        yield reader


def file_store(connection: Connection) -> FileStore:
    """Return a folder's or a bucket's store. It needs no redaction, since none of its messages names a user."""
    user, password = _credentials(connection)
    store = store_for(connection.url)(_url_of(connection, user), password, access_policy())
    if not isinstance(store, FileStore):
        raise Refusal(f"{connection} is not a folder or a bucket. Use a connection that is.")
    return store


def probe(connection: Connection, *, as_target: bool) -> Probe:
    return _ask(connection, questions.ProbeStore(as_target=as_target)).probe


def read_catalogue(connection: Connection, selected: Selection) -> Catalogue:
    return _ask(connection, questions.ReadCatalogue(selected=selected)).catalogue


def assess_target(connection: Connection, catalogue: Catalogue, loading: Loading) -> Findings:
    return _ask(connection, questions.AssessTarget(catalogue=catalogue, loading=loading)).findings


def assess_change_target(connection: Connection, loading: Loading) -> Findings:
    return _ask(connection, questions.AssessChangeTarget(loading=loading)).findings


def assess_change_source(
    connection: Connection, follow: Follow, name: str, catalogue: Catalogue, whole_rows: Mapping[str, str]
) -> Findings:
    question = questions.AssessChangeSource(follow=follow, name=name, catalogue=catalogue, whole_rows=whole_rows)
    return _ask(connection, question).findings


def assess_watching(connection: Connection, follow: Follow, name: str, catalogue: Catalogue) -> Findings:
    return _ask(connection, questions.AssessWatching(follow=follow, name=name, catalogue=catalogue)).findings


def _ask(connection: Connection, question: questions.Question) -> questions.Answer:
    if is_in_reach(connection.queue):
        return answer_here(connection, question)
    return remote_calls.ask_worker(connection, question)


def answer_here(connection: Connection, question: questions.Question) -> questions.Answer:
    store, redaction = _local_store(connection)
    with redaction.of_refusals():
        return redaction.of_answer(question.answer(store))


def _local_store(connection: Connection) -> tuple[Store, UserNameRedaction]:
    user, password = _credentials(connection)
    return store_at(_url_of(connection, user), password, access_policy()), UserNameRedaction(user)


def _url_of(connection: Connection, user: str) -> str:
    return with_user(connection.url, user) if user else connection.url


def _credentials(connection: Connection) -> tuple[str, str]:
    """Return the user name, if that is a reference, and the password. Only a process in reach gets them."""
    if not is_in_reach(connection.queue):
        raise Refusal(
            f"Only workers of the queue {connection.queue} can reach {connection}, and its rows and files "
            "never pass through maskgov's database. So it cannot be previewed, downloaded from, queried, or read as a "
            "dictionary from here."
        )
    secrets = (connection.user_reference, connection.sealed_password)
    server = ""
    if connection.queue or any(map(is_reference, secrets)):
        server = parse_address(connection.url, connection.user_reference, queue="").server
    user, password = (secret and unseal(secret, purpose=PASSWORD_PURPOSE, server=server) for secret in secrets)
    user = user.strip()
    if connection.user_reference and not (user and user.isprintable()):
        raise Refusal(f"{connection.user_reference} is empty or has several lines. Put only the user's name in it.")
    return user, password
