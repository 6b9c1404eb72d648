"""Hands out the files of a copy. Rights are checked on each call, and each call is audited before a byte leaves."""

from collections.abc import Iterator

from connections.opening import open_store
from connections.stores.capabilities import DownloadableTarget
from connections.stores.writing import Dump
from governance.audit.chain import audited, record
from governance.errors import Conflict, NotFound, Refusal
from governance.models import User
from governance.reports.report import Export
from governance.roles import Permission, require
from runs.lifecycle.copies import why_closed
from runs.models import Copy, Run
from runs.recipients.holdings import held_under_key, register_held
from runs.recipients.offers import Offer, offer_of_run

_BYTES = "application/octet-stream"


class PastTheEnd(Refusal):
    status = 416


def downloadable(run: Run) -> list[str]:
    """Return the names of a copy's files, or none if it may no longer be handed out."""
    copy = run.copies.filter(holder=None).first()
    return _files_of(run) if copy and not why_closed(copy) else []


def _files_of(run: Run) -> list[str]:
    return [run.dump.file] if run.dump else list((run.receipt or {}).get("files", ()))


def download_file(*, actor: User, run: Run, name: str, start: int = 0, idempotency_key: str = "") -> Export:
    """Give an engineer or an officer one file of a copy. Only a dump can be resumed from `start`."""
    require(actor, Permission.DOWNLOAD_COPY)
    original = _original_with(run, name)
    if not (dump := run.dump):
        chunks = _opened(run, name, start=0)
        record("copy.downloaded", actor=actor, subject=original, file=name)
        return Export(name.rpartition("/")[2], chunks, _BYTES)
    _refuse_past_the_end(dump, start)
    chunks = _opened(run, name, start)
    with audited():
        _register_download(actor, _original_with(run, name), dump, start, idempotency_key)
    return Export(dump.file, chunks, _BYTES, size=dump.size, start=start)


def _original_with(run: Run, name: str) -> Copy:
    copy = run.copies.filter(holder=None).first()
    if not copy or name not in _files_of(run):
        raise NotFound(f"{run} has no file {name} to download.")
    if reason := why_closed(copy):
        raise NotFound(f"{reason} It can no longer be downloaded.")
    return copy


def download_offer(*, actor: User, job_name: str, run_id: int, idempotency_key: str) -> Export:
    """Give a recipient a copy's file, as their browser asks for it."""
    offer = offer_of_run(actor, job_name, run_id)
    chunks = _opened_for_recipient(offer, start=0)
    with audited():
        _register_download(actor, offer_of_run(actor, job_name, run_id).copy, offer.dump, 0, idempotency_key)
    return Export(offer.dump.file, chunks, _BYTES, size=offer.dump.size)


def download_pull(*, actor: User, held: Copy, start: int) -> Export:
    """Give a recipient the file of a pull that is in the register already."""
    offer = _offer_behind(actor, held)
    _refuse_past_the_end(offer.dump, start)
    chunks = _opened_for_recipient(offer, start)
    with audited():
        held.refresh_from_db()
        _offer_behind(actor, held)
        _record_download(actor, held, offer.dump, start)
    return Export(offer.dump.file, chunks, _BYTES, size=offer.dump.size, start=start)


def _offer_behind(actor: User, held: Copy) -> Offer:
    offer = offer_of_run(actor, held.run.name, held.run_id)
    if reason := why_closed(held):
        raise Conflict(reason)
    return offer


def _refuse_past_the_end(dump: Dump, start: int) -> None:
    if start >= dump.size:
        raise PastTheEnd(f"The file has only {dump.size:,} bytes.")


def _opened(run: Run, name: str, start: int) -> Iterator[bytes]:
    """Open the file. This can take long, so callers do it outside the audit lock and then check the copy again."""
    target = run.ends[1]
    run.plan.content.target.refuse_if_changed(target)
    with open_store(target, DownloadableTarget) as store:
        return store.published_file(run.receipt or {}, name, start)


def _opened_for_recipient(offer: Offer, start: int) -> Iterator[bytes]:
    try:
        return _opened(offer.copy.run, offer.dump.file, start)
    except Refusal:  # which names the target
        raise Conflict(
            f"The file of run {offer.copy.run_id} cannot be read now, or has changed since the run. Try again later, "
            "or ask for a fresh run. An engineer sees the cause by downloading it."
        ) from None


def _register_download(holder: User, original: Copy, dump: Dump, start: int, idempotency_key: str) -> None:
    """Enter a download in the register. One that is resumed belongs to the holder's last download of that run."""
    location = f"the download of {dump.file}"
    held = held_under_key(holder, original, idempotency_key)
    if start and not held:
        held = Copy.objects.live().filter(holder=holder, run=original.run, location=location).last()
    _record_download(holder, held or register_held(holder, original, location, idempotency_key), dump, start)


def _record_download(holder: User, held: Copy, dump: Dump, start: int) -> None:
    resumed = {"from_byte": start} if start else {}
    record("copy.downloaded", actor=holder, subject=held, run=held.run_id, file=dump.file, **resumed)
