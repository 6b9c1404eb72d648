"""The `init` command drafts a policy for a source and a target."""

import re
import shlex
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from pydantic import ValidationError

from connections.models import Connection, Side
from connections.opening import access_policy
from connections.services import ConnectionSpec, check_connection, save_connection
from connections.stores import store_for
from governance.errors import Problems, Refusal, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Role
from maskgov.draft_policy import by_review, count_in_words, notes_on, policy_text
from maskgov.management import base
from rules.discovery.drafts import Advice, RulesetDraft
from rules.discovery.services import perform_scan, request_scan
from rules.models.scans import ScanState
from runs.models import Run
from runs.subset.settings import Start
from runs.subset_drafts.drafts import draft_subset
from runs.workers.sweeper import can_take_work


class Command(base.Command):
    help = "Tests a source and a target, runs discovery, and writes a draft policy with a rule for every column."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source_url")
        parser.add_argument("target_url")
        parser.add_argument("--name", help="of the source, the ruleset and the job; by default, from the address")
        parser.add_argument("--out", type=Path, default=Path("policy.yaml"), help="the file to write")
        parser.add_argument(
            "--mask-keys", action="store_true", help="mask the keys of people, and all that refer to them"
        )
        parser.add_argument("--subset", metavar="SIZE", help="copy only some people: a share, as 1%%, or a number")
        parser.add_argument("--subset-from", metavar="TABLE", help="the table to start from, if not that of people")
        parser.add_argument(
            "--recipient", action="append", default=[], metavar="USER", help="who may pull the copy; may repeat"
        )

    def handle(
        self,
        *,
        source_url: str,
        target_url: str,
        name: str | None,
        out: Path,
        mask_keys: bool,
        subset: str | None,
        subset_from: str | None,
        recipient: list[str],
        **_: Any,
    ) -> None:
        size = None if subset is None else _size_of(subset)
        if subset_from and not size:
            raise Refusal("--subset-from needs a size. Add --subset 1%, for example.")
        if out.exists() or not out.parent.is_dir():
            raise Refusal(f"{out} exists already, or its folder does not. Name another file with --out.")
        source, target = self._connect(source_url, target_url, name)
        self.stdout.write("Sampling every column…")
        scan = request_scan(actor=None, source=source)
        perform_scan(scan.pk)
        scan.refresh_from_db()
        while scan.state == ScanState.DISCOVERING:  # a worker was quicker
            time.sleep(0.5)
            scan.refresh_from_db()
        if scan.state == ScanState.FAILED:
            raise Refusal(*scan.problems)
        advice = Advice(source, masks_keys=mask_keys)
        draft = advice.draft()
        subset_draft = draft_subset(advice, draft, size, subset_from) if size else None
        try:
            out.write_text(policy_text(advice, draft, target, subset_draft, recipient), encoding="utf-8")
        except OSError as error:
            raise Refusal(f"Cannot write {out}: {error.strerror}. Name another file with --out.") from None
        for problem in scan.problems:
            self.stdout.write(f"Note: {problem}")
        self.stdout.write("\n".join(_summary(advice, draft)))
        if subset_draft:
            self.stdout.write("\n  ".join(["The job copies a subset.", *subset_draft.notes]))
        self.stdout.write(f"\nRead {out}, which starts with what needs your eye. Then:\n")
        self.stdout.write("".join(f"  {line}\n" for line in _next_commands(source.name, out, recipient)))

    def _connect(self, source_url: str, target_url: str, name: str | None) -> list[Connection]:
        """Save and test both connections, so that their passwords need not be in the file.

        If either fails, neither stays.
        """
        problems = Problems()
        with transaction.atomic():
            connections = []
            for role, url in ((Side.SOURCE, source_url), (Side.TARGET, target_url)):
                with collecting(problems, role.value.capitalize()), validating():
                    address = store_for(url).parse(url, access_policy()).url
                    name = (
                        name or re.sub(r"\W+", "-", address.partition("?")[0].rpartition("/")[2]).strip("-") or "source"
                    )
                    own = name if role == Side.SOURCE else f"{name}-copy"
                    if Connection.objects.filter(name=own).exclude(url=address).exists():
                        raise Refusal(f"A connection {own} leads somewhere else. Choose another --name.")
                    connections.append(
                        save_connection(actor=None, spec=ConnectionSpec(name=own, role=role, url=url))[0]
                    )
                    self.stdout.write(
                        f"{role.value.capitalize()}: {check_connection(actor=None, connection=connections[-1])}"
                    )
            refuse_if(problems)
        return connections


def _size_of(written: str) -> Start:
    try:
        return Start.model_validate({"percent" if written.strip().endswith("%") else "rows": written})
    except ValidationError:
        raise Refusal("--subset takes a share of up to 100%, as in 1%, or a number of rows, as in 500.") from None


def _summary(advice: Advice, draft: RulesetDraft) -> Iterator[str]:
    sensitive = sum(bool(advice.info_type(place)) for place in advice.columns)
    yield f"{sensitive:,} of {len(advice.columns):,} columns seem to hold personal data."
    for review, places in by_review(advice).items():
        yield f"  {review.title_text}: {count_in_words(review, places)}"
    if draft.references:
        yield f"  References that the source does not declare: {len(draft.references):,}"
    yield from notes_on(advice, draft)


def _next_commands(job: str, policy: Path, recipients: list[str]) -> Iterator[str]:
    program = base.program()
    users = list(User.objects.filter(is_active=True))
    names = dict[Role, str]()
    for role in (Role.ENGINEER, Role.OFFICER):
        holder = next(
            (user.username for user in users if role in user.roles and user.username not in names.values()), None
        )
        names[role] = holder or role.value
        if not holder:
            yield f"{program} adduser {role.value} --role {role.value}"
    for recipient in recipients:
        if not any(user.username == recipient for user in users):
            yield f"{program} adduser {shlex.quote(recipient)} --role recipient --token"
    yield f"{program} apply {shlex.quote(str(policy))} --as {names[Role.ENGINEER]}"
    yield f"{program} run {job} --as {names[Role.ENGINEER]}"
    if not can_take_work():
        yield f"{program} serve &"
    next_run = (Run.objects.aggregate(last=Max("pk"))["last"] or 0) + 1
    yield f"{program} approve {next_run} --as {names[Role.OFFICER]} --wait"
    if recipients:
        server = settings.MASKGOV_URL or "http://127.0.0.1:8000"
        yield f"MASKGOV_TOKEN=RECIPIENTS_TOKEN {program} pull {job} DATABASE_URL --url {server}"
