"""Makes one attempt at a Delphix run: extract, have the engine mask, check, stage and load. A retry resumes it."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import astuple, replace
from typing import Any

from django.db import transaction

from connections.catalogue import Selection, selection
from connections.models import Side
from connections.services import named_connection, replica_sources
from connections.stores.files.places.base import Busy, explaining
from connections.stores.files.store import FileStore
from connections.stores.loading import Load, LoadOptions
from connections.stores.reading import Reader
from connections.stores.writing import Writer
from governance.errors import Refusal, TransientRefusal, listing, refuse_if
from rules.applying.known_values import KnownSource
from runs.delphix.client.checks import OutputChecks
from runs.delphix.client.engine_api import engine_of
from runs.delphix.client.executions import ExecutionTracker
from runs.delphix.client.tables import Blanks, TableFiles
from runs.drift import drift, refuse_drift
from runs.engine.checks import leak_scan
from runs.engine.copy import execution
from runs.engine.progress import Progress, Stopped
from runs.handover.expectations import all_kept
from runs.lifecycle.opening import OpenedRun
from runs.models import Handover, Run, State
from runs.plan import Delphix, Plan
from runs.planning.delphix import as_returned, fetch_tables
from runs.planning.delphix_folders import EngineFolders


def file_stats(store: FileStore, names: Iterable[str]) -> dict[str, list[Any] | None]:
    place = store.place
    with explaining(f"Looking at {place}"):
        return {name: list(astuple(entry)) if (entry := place.find(name)) else None for name in names}


def _with_all_kept(plan: Plan) -> Plan:
    """Return the plan with every column kept. Its masking check and leak scan are therefore no evidence."""
    return plan.model_copy(update={"tables": tuple(map(all_kept, plan.tables))})


class DelphixAttempt:
    def __init__(self, run: Run, delphix: Delphix, opened: OpenedRun, progress: Progress) -> None:
        self._run = run
        self._plan = run.plan.content
        self._opened = opened
        self._progress = progress
        self._delphix = delphix
        self._settings = delphix.settings
        self._names = list(delphix.files.values())
        self._folders = EngineFolders(delphix, self._plan.source, run.pk)
        self._filled = {t.name: delphix.files[t.name] for t in self._plan.tables if not t.empty}
        self._catalogue = as_returned((treated.table for treated in self._plan.tables), delphix)

    @contextmanager
    def staged(self, before_swap: Callable[[], None]) -> Iterator[Writer]:
        """Yield the writer of a checked copy, as `execution.staged` does. `clear_up` removes what is left behind."""
        for planned in filter(None, (self._delphix.share, self._delphix.container)):
            planned.refuse_if_changed(named_connection(planned.name, Side.STORAGE))
        self._handover = self._take(self._folders.check(self._run.source_identity, self._run.target_identity))
        with closing(engine_of(self._settings)) as engine:
            self._progress.enter("Logging in to the engine")
            engine.log_in()  # first, so that no original rests on the share in vain
            if not self._handover.executions:
                self._prepare()
            ExecutionTracker(engine, self._settings, self._handover, self._save).run(self._progress)
        with ExitStack() as stack:
            output = self._checked_output(stack)
            self._progress.enter("Loading")
            yield stack.enter_context(self._loaded(output, before_swap))

    @transaction.atomic
    def _take(self, folder: str) -> Handover:
        """Reserve the share's folder.

        Only one run may use it at a time, because the engine chooses the files' names.
        """
        holder = Handover.objects.filter(folder=folder, cleared_at=None).exclude(run=self._run).first()
        if holder and self._run.parent_id and holder.run.parent_id == self._run.parent_id:
            raise Refusal(f"{holder.run.name} uses the same FileShareRootFolder. Give each job of a pipeline its own.")
        if holder:
            using = f"{holder.run} is using {self._folders.target.place}. Run again when it is cleared up."
            raise TransientRefusal(" ".join([using, *holder.problems]))
        handover = Handover.objects.get_or_create(run=self._run, defaults={"folder": folder})[0]
        if handover.cleared_at:
            raise Refusal("The engine's files are gone, and its jobs are never started twice. Request a new run.")
        return handover

    @transaction.atomic
    def _save(self) -> None:
        """Save the handover, or raise `Stopped` if this worker was given up, so that it starts nothing more."""
        this_attempt = Run.objects.select_for_update().filter(pk=self._run.pk, state=State.RUNNING)
        if not this_attempt.filter(attempt=self._run.attempt).values_list("pk").first():
            raise Stopped
        self._handover.save()

    def _prepare(self) -> None:
        handover = self._handover
        source = self._opened.source
        if self._settings.ExtractData:
            if fetched := fetch_tables(self._run.ends[0], self._settings):
                planned = self._delphix.files.keys()
                new = sorted(fetched.keys() - planned)
                gone = sorted(planned - fetched.keys())
                refuse_drift([f"table {name} is new" for name in new] + [f"table {name} is gone" for name in gone])
            if not handover.extracts or not all(handover.extracts.values()):
                self._extract()
        else:
            handover.extracts = file_stats(self._folders.source, self._names)
            with source.read(selection(self._plan.selection)) as reader:
                refuse_drift(drift(self._plan, reader.catalogue.tables, ()))
        handover.earlier_output = file_stats(self._folders.target, self._names)
        self._save()

    def _extract(self) -> None:
        handover = self._handover
        folder = self._folders.source
        taken = [] if handover.extracts else [name for name, found in file_stats(folder, self._names).items() if found]
        if taken:
            raise Refusal(
                f"{folder.place} already has {listing(taken)}, which this run did not write. Remove these, or set "
                "ExtractData to false to mask them."
            )
        handover.extracts = dict.fromkeys(self._names)
        self._save()

        @contextmanager
        def reading() -> Iterator[Reader]:
            with self._opened.source.read(selection(self._plan.selection)) as reader:
                reader.catalogue = reader.catalogue.model_copy(update={"objects": ()})  # they are not copied
                yield reader

        options = LoadOptions(load=Load.REPLACE, target_tables=self._delphix.files)
        plan = self._plan.model_copy(update=options.load_options() | {"follow": None})
        self._progress.enter("Extracting to the share")
        scratch = replace(self._progress, checks=[])
        with execution.staged(
            _with_all_kept(plan), reading(), folder, self._opened.masking_context, KnownSource([]), scratch
        ) as writer:
            writer.receipt()
            writer.publish()
        handover.extracts = file_stats(folder, self._names)

    @contextmanager
    def _loaded(self, output: Reader, before_swap: Callable[[], None]) -> Iterator[Writer]:
        opened = self._opened
        scratch = replace(self._progress, checks=[])
        staging = execution.staged(
            _with_all_kept(self._plan),
            nullcontext(output),
            opened.target,
            opened.masking_context,
            KnownSource([]),
            scratch,
            before_swap=before_swap,
            replica_sources=replica_sources(),
        )
        with ExitStack() as stack:
            try:
                writer = stack.enter_context(staging)
            finally:
                for check in scratch.checks:
                    if check.name not in ("Masking", leak_scan.NAME):
                        self._progress.record(check)
            yield writer

    def _checked_output(self, stack: ExitStack) -> Reader:
        folders = self._folders
        handover = self._handover
        now = file_stats(folders.target, self._filled.values())
        written = {name: stamp for name, stamp in now.items() if stamp and stamp != handover.earlier_output[name]}
        refuse_if(
            f"No job of the engine wrote {self._filled[treated.name]}, so {listing(masked)} would be copied unmasked. "
            "Add the job that masks it to Joblist."
            for treated in self._plan.tables
            if (masked := [column.name for column, how in treated.columns if how.masks])
            and self._filled[treated.name] not in written
        )

        def are_files_unchanged() -> bool:
            extracts = file_stats(folders.source, self._names)
            return extracts == handover.extracts and file_stats(folders.target, written) == written

        self._refuse_unless(are_files_unchanged)
        origins = {name: folders.target if name in written else folders.source for name in self._filled.values()}
        extracts = self._tables(dict.fromkeys(origins, folders.source), {}, stack)
        output = self._tables(origins, {}, stack)
        blanks = OutputChecks(
            self._plan, self._opened.masking_context, extracts, output, self._removed(), self._progress
        ).run()
        self._refuse_unless(are_files_unchanged)
        if folders.container and origins:
            self._stage(origins, folders.container, are_files_unchanged)
            origins = dict.fromkeys(origins, folders.container)
        output = self._tables(origins, blanks, stack)
        self._refuse_unless(are_files_unchanged)  # from here on, the reader notices a change
        return output

    def _removed(self) -> KnownSource:
        """Gather what discovery found in the tables that are copied empty."""
        opened = self._opened
        removed = KnownSource(treated for treated in opened.known.tables if treated.name not in self._filled)
        if removed.tables:
            self._progress.enter("Gathering the values to look for")
            with opened.source.read(selection(self._plan.selection)) as reader:
                refuse_drift(drift(self._plan, reader.catalogue.tables, ()))
                removed.gather(reader, opened.masking_context.key, self._progress.raise_if_stopped)
        return removed

    def _refuse_unless(self, are_files_unchanged: Callable[[], bool]) -> None:
        if not are_files_unchanged():
            raise Refusal(
                "Files on the share were changed or removed during the run. The engine's jobs must read Source and "
                "write Target, and nothing else may use these folders."
            )

    def _tables(self, origins: dict[str, FileStore], blanks: Blanks, stack: ExitStack) -> Reader:
        readers = {}
        for store in set(origins.values()):
            names = {name for name, origin in origins.items() if origin is store}
            readers[store] = stack.enter_context(store.read(Selection.only(names)))
        files = {table: (readers[origins[name]], name) for table, name in self._filled.items()}
        return TableFiles(self._catalogue, files, blanks)

    def _stage(
        self, origins: dict[str, FileStore], container: FileStore, are_files_unchanged: Callable[[], bool]
    ) -> None:
        self._handover.has_staged = True
        self._save()
        place = container.place
        try:
            with explaining(f"Staging in {place}"), place.staged() as staging:
                for name, origin in origins.items():
                    self._progress.enter(f"Staging {name} in the container")
                    with origin.place.open(name) as checked, staging.create(name) as copy:
                        shutil.copyfileobj(checked, copy, 2**22)
                self._refuse_unless(are_files_unchanged)
                staging.publish()
        except Busy:
            raise TransientRefusal(f"An earlier try still holds {place}.") from None
