"""Pulls a copy or destroys it, and keeps the server's register true.

Each step is noted on this machine before it is taken, and reported once the destination shows its outcome. So the
register may list a copy that is gone until the next command, but never calls one gone that is still there.
"""

import socket
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from governance.errors import Conflict, NotFound, Refusal, TransientRefusal
from maskgov.client.api import ApiClient
from maskgov.client.pull.destinations.base import Destination, Mark, refusal_of
from maskgov.client.pull.download import download
from maskgov.client.pull.offers import Evidence, latest_evidence, path_of, run_afresh
from maskgov.client.pull.workspace import Attempt, Workspace
from maskgov.client.terminal import say

_KEPT = "What was downloaded is kept. Run the same command to go on, or add --destroy to give up."
_LONGEST_DESTINATION = 500


class Puller:
    def __init__(self, client: ApiClient, destination: Destination, workspace: Workspace) -> None:
        self._client = client
        self._destination = destination
        self._workspace = workspace

    def pull(self, job: str, public_key: str, *, fresh: bool) -> None:
        contents = self._destination.inspect()
        self._catch_up(contents.mark)
        self._destination.refuse_unless_free(contents)
        evidence = self._evidence(job, public_key, fresh=fresh)
        self._destination.refuse_unless_suited(evidence.dump)
        attempt = self._register(evidence)
        mark = Mark(job=job, server=self._client.server, public_key=evidence.public_key, **attempt.model_dump())
        earlier = self._bring(evidence, mark)
        self._announce(evidence, mark, earlier, is_key_given=bool(public_key))
        try:
            self._report_restored(mark.after(earlier))
        except Refusal as refusal:
            say(f"The server has not heard that the copy is in place. The next pull will tell it. {refusal}")

    def destroy(self, job: str) -> None:
        journal = self._workspace.journal
        contents = self._destination.inspect()
        if contents.mark:
            self._refuse_unless_meant(contents.mark, job)
            self._remove(contents.mark)
        elif not (journal.destroying or (journal.attempt and journal.attempt.pull)):
            nothing = (
                f"pull has no copy in {self._destination.label}, so nothing was destroyed. "
                "If you have removed one yourself, say so on My copies."
            )
            if contents.objects:
                raise Refusal(nothing)
            say(nothing)
            return
        try:
            self._abandon()
            self._report_destruction(None)
        except Refusal as refusal:
            raise Refusal(
                *refusal.problems,
                "The copy is gone, but the register does not say so yet. Run the same command again, as its holder.",
            ) from None
        say("The register has the copy as destroyed.")

    def _remove(self, mark: Mark) -> None:
        if self._is_attempted(mark):
            self._report_restored(mark)  # or the copy that it replaced would stay in the register
        self._report_destruction(mark)
        self._workspace.note(destroying=Attempt(key=mark.key, run=mark.run, pull=mark.pull))
        try:
            say(self._destination.destroy(mark))
        except TransientRefusal:  # it is in use, and keeps its rows
            self._workspace.note(destroying=None)
            raise

    def _refuse_unless_meant(self, mark: Mark, job: str) -> None:
        label = self._destination.label
        if job and job != mark.job:
            raise Refusal(f"The copy in {label} is of {mark.job}, not of {job}. Nothing was destroyed.")
        if mark.server != self._client.server:
            raise Refusal(
                f"The copy in {label} came from {mark.server}. Give that --url, so that it is recorded there."
            )

    def _evidence(self, job: str, public_key: str, *, fresh: bool) -> Evidence:
        oldest = run_afresh(self._client, job) if fresh else None
        try:
            evidence = latest_evidence(self._client, job, public_key)
        except (NotFound, Conflict):
            self._abandon()
            raise
        if oldest and evidence.run < oldest:
            raise Refusal(f"Run {oldest} succeeded, but the server offers the older run {evidence.run}. Pull again.")
        return evidence

    def _register(self, evidence: Evidence) -> Attempt:
        """Enter the pull in the register. An unfinished pull of the same run keeps its entry and its download."""
        unfinished = self._workspace.journal.attempt
        if unfinished and unfinished.run == evidence.run:
            with suppress(Conflict):  # its entry has been closed meanwhile
                return self._enter(unfinished, evidence)
        self._abandon()
        return self._enter(Attempt(key=str(uuid4()), run=evidence.run), evidence)

    def _enter(self, attempt: Attempt, evidence: Evidence) -> Attempt:
        self._workspace.note(attempt=attempt)
        where = f"{self._destination.label}, from {socket.gethostname()}"
        body = {"run": attempt.run, "destination": where[-_LONGEST_DESTINATION:], "idempotency_key": attempt.key}
        entry = self._client.call("POST", f"{path_of(evidence.job)}pulls/", body)
        attempt = attempt.model_copy(update={"pull": entry["id"]})
        self._workspace.note(attempt=attempt)
        return attempt

    def _bring(self, evidence: Evidence, mark: Mark) -> Mark | None:
        """Download and restore the copy, and return the mark of the one that it replaced."""
        path = self._workspace.download
        try:
            download(self._client, mark.pull, evidence.dump, path)
            earlier = self._destination.restore(path, evidence.dump, mark)
        except TransientRefusal as refusal:
            raise TransientRefusal(*refusal.problems, _KEPT) from None
        except KeyboardInterrupt:
            say(_KEPT)
            raise
        except Refusal as refusal:
            raise Refusal(*refusal.problems, self._clear_up(mark)) from None
        except OSError as error:
            raise Refusal(*refusal_of(error).problems, self._clear_up(mark)) from None
        path.unlink()
        return earlier

    def _clear_up(self, mark: Mark) -> str:
        """Report what a failed pull left. Only the destination knows, since a commit's answer can be lost."""
        self._workspace.download.unlink(missing_ok=True)
        try:
            present = self._destination.inspect().mark
            if present and self._is_attempted(present):
                self._report_restored(present)
                return f"The rows of copy {mark.pull} are in place, but the copy may not be whole. Pull again."
            self._abandon()
        except Refusal:
            return f"Copy {mark.pull} stays in the register until you pull again, or add --destroy."
        return f"Nothing was changed, and nothing is left of copy {mark.pull}."

    def _is_attempted(self, mark: Mark) -> bool:
        attempt = self._workspace.journal.attempt
        return bool(attempt and attempt.key == mark.key)

    def _catch_up(self, present: Mark | None) -> None:
        """Tell the server what an earlier command could not."""
        if present and self._is_attempted(present):
            self._report_restored(present)
        try:
            self._report_destruction(present)
        except NotFound:
            say("An earlier copy was destroyed here that you do not hold. Its holder can say so on My copies.")
            self._workspace.note(destroying=None)

    def _report_restored(self, mark: Mark) -> None:
        self._workspace.download.unlink(missing_ok=True)
        with suppress(NotFound):  # it is another user's
            self._client.call("POST", f"pulls/{mark.pull}/restored/", {"replaces": mark.replaces})
        self._workspace.note(attempt=None)

    def _report_destruction(self, present: Mark | None) -> None:
        gone = self._workspace.journal.destroying
        if gone and not (present and present.key == gone.key):
            self._report_gone(gone, "maskgov pull --destroy removed it.")
        self._workspace.note(destroying=None)

    def _abandon(self) -> None:
        self._workspace.download.unlink(missing_ok=True)
        attempt = self._workspace.journal.attempt
        if attempt and attempt.pull:
            with suppress(NotFound):  # it is another user's
                self._report_gone(attempt, "The pull did not finish, and left nothing.")
        self._workspace.note(attempt=None)

    def _report_gone(self, attempt: Attempt, comment: str) -> None:
        self._client.call("POST", f"pulls/{attempt.pull}/destroyed/", {"comment": comment})

    def _announce(self, evidence: Evidence, mark: Mark, earlier: Mark | None, *, is_key_given: bool) -> None:
        made = f"run {evidence.run} of {evidence.job}, made {_local(evidence.made_at)}"
        say(f"Pulled {evidence.rows:,} rows into {self._destination.label}: {made}.")
        if is_key_given:
            say("The file matches its evidence, which is signed by the key that you gave.")
        else:
            say("The file matches its evidence, which is signed by the key that the server itself presented.")
            say("To check it against a key that you trust, give --public-key.")
        if earlier and mark.after(earlier).replaces:
            say(f"It replaced copy {earlier.pull}.")
        elif earlier:
            say(f"It replaced copy {earlier.pull} from {earlier.server}. Record its destruction there, on My copies.")
        due = f"Destroy it by {_local(evidence.due_at)}" if evidence.due_at else "It has no due date. Destroy it"
        say(f"It is copy {mark.pull} in the register. {due} with the same command and --destroy.")


def _local(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M %Z")
