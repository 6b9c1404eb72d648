"""Lays out an evidence pack as a document, which shows nothing that the signed pack lacks."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from governance.audit.wording import until_in_words
from governance.reports.blocks import Block, Heading, TableBlock
from governance.reports.report import Row, in_words
from runs.evidence.pack import Pack
from runs.plan import PipelinePlan, Plan, SubsetRole
from runs.review.subset_tables import source_rows_in_words
from runs.review.terms import detail_in_lines, pipeline_terms_of, safeguards_of, terms_of


def _time(text: str) -> str:
    return in_words(datetime.fromisoformat(text))


def blocks_of(pack: Pack) -> Iterator[Block]:
    yield Heading(f"Evidence of run {pack['run']}: {pack.get('job') or pack['pipeline']}", 18)
    if "pipeline" not in pack:
        yield from _job(pack)
        return
    published = sum(step["state"] == "succeeded" for step in pack["steps"])
    yield (
        f"The pipeline ended as {pack['state'].replace('_', ' ')}. Jobs published: {published} of {len(pack['steps'])}."
    )
    yield from pack["problems"]
    rows = [
        [step["job"], step["run"], step["state"].replace("_", " ").capitalize(), f"{sum(step['rows'].values()):,}"]
        for step in pack["steps"]
    ]
    yield TableBlock([6, 2, 3, 3], rows, ["Job", "Run", "Outcome", "Rows read"])
    yield Heading("The request")
    terms = pipeline_terms_of(PipelinePlan.model_validate(pack["plan"])) | {"Ticket": pack["ticket"] or "None."}
    yield TableBlock([1, 3], [*terms.items(), *_history(pack)])
    yield from _verifying(pack)
    for step in pack["steps"]:
        yield Heading(f"Job {step['job']}: run {step['run']}", 16)
        yield from _job(step, is_step=True)


def _job(pack: Pack, *, is_step: bool = False) -> Iterator[Block]:
    plan = Plan.model_validate(pack["plan"])
    is_published = pack["state"] == "succeeded" or "stream" in pack
    if stream := pack.get("stream"):
        counts = ", ".join(f"{count:,} {operation}s" for operation, count in sorted(stream["counts"].items()))
        ending = f"is {stream['phase']}" if pack["state"] == "running" else f"ended as {pack['state']}"
        yield (
            f"A masked copy was published, and kept current. As of {_time(stream['as_of'])}, the run {ending}. Since "
            f"the first copy, the stream has applied {counts}, up to position {stream['position']}. Changes get the "
            'masking check and the leak scan too. The checks below that do not say "of changes" are of the last tables '
            "that were copied whole."
        )
    elif is_published and plan.after_load:
        yield (
            f"The run succeeded. It masked and checked {sum(pack['rows'].values()):,} rows. The job's after_load then "
            "ran on them, and may have changed, added or removed some before the copy was published."
        )
    elif is_published:
        yield (
            f"The run succeeded. After every check below had passed, a masked copy of {sum(pack['rows'].values()):,} "
            "rows was published."
        )
    else:
        yield (
            f"The run ended as {pack['state'].replace('_', ' ')}. "
            "Nothing was published, and the target was left as it was."
        )
    yield from pack["problems"]
    if dump := pack.get("dump"):
        yield Heading("The file")
        yield TableBlock([1, 3], [["Name", dump["file"]], ["Bytes", f"{dump['size']:,}"], ["SHA-256", dump["sha256"]]])
    yield Heading("The request")
    yield TableBlock(
        [1, 3], list((terms_of(plan) | {"Ticket": pack["ticket"] or "None."} | safeguards_of(plan)).items())
    )
    if not is_step:
        yield Heading("People and times")
        yield TableBlock([1, 3], list(_history(pack)))
    if pack["checks"]:
        yield Heading("Checks, and what they covered")
        rows = [
            [check["name"], "Passed" if check["passed"] else "Failed", detail_in_lines(check["detail"])]
            for check in pack["checks"]
        ]
        yield TableBlock([4, 2, 18], rows, ["Check", "Result", "Coverage"])
    if "subset" in pack and is_published:
        yield from _subset(pack)
    yield Heading("Exceptions and risks that the approvers were shown")
    yield (
        TableBlock([1, 3], [[title, _bulleted(items)] for title, items in pack["exceptions"].items()])
        if pack["exceptions"]
        else "None."
    )
    if pack["profiles"]:
        yield pack["profiles"]
    if not is_step:
        yield from _verifying(pack)
    yield Heading("What was done with each column" if is_published else "What was planned for each column")
    yield from _columns(pack)
    if plan.references:
        yield Heading("References that the source does not declare")
        rows = [[found.child_in_words, found.parent_in_words, found.when or "All"] for found in plan.references]
        yield TableBlock([1, 1, 1], rows, ["Column", "Refers to", "In which rows"])


def _subset(pack: Pack) -> Iterator[Block]:
    yield Heading("The subset's rows, against the source's")
    yield "The run counted the rows that it copied. The source's come from its statistics when the plan was made."
    roles = list(SubsetRole)
    rows = [
        [name, SubsetRole(one["role"]).label, f"{one['rows']:,}", source_rows_in_words(one["estimated_source_rows"])]
        for name, one in sorted(pack["subset"].items(), key=lambda item: roles.index(item[1]["role"]))
    ]
    yield TableBlock([10, 4, 4, 6], rows, ["Table", "Role", "Rows copied", "Rows in the source"])


def _bulleted(items: list[str]) -> str:
    return items[0] if len(items) == 1 else "\n".join(f"• {item}" for item in items)


def _verifying(pack: Pack) -> Iterator[Block]:
    yield Heading("How to verify this")
    event = pack["audit_event"]
    yield TableBlock(
        [1, 3],
        [
            ["Plan digest (SHA-256)", pack["plan_digest"]],
            ["Audit trail", f"Event {event['sequence']} is the run's latest. Its seal is {event['mac']}"],
            ["Software", pack["software"]],
            ["Public key (Ed25519)", pack["public_key"]],
            [
                "Signature",
                "Take the key from the installation, not from this page, and run:\nmaskgov verify_evidence FILE "
                "--public-key KEY",
            ],
        ],
    )


def _history(pack: Pack) -> Iterator[Row]:
    times = pack["times"]
    yield "Authors", ", ".join(pack["authors"]) or "Nothing was edited since it was last approved."
    yield "Requested", f"by {pack['requested_by']}, {_time(times['requested'])}"
    for decision in pack["decisions"]:
        yield (
            "Approved" if decision["approved"] else "Rejected",
            f"by {decision['officer']}, {_time(decision['at'])}{_quoted(decision['comment'])}",
        )
    yield from _later_runs(pack)
    comment = pack.get("cancellation_comment")  # which an earlier release did not seal
    if pack["cancelled_by"]:
        yield "Cancelled", f"by {pack['cancelled_by']}" + (f"\n{comment}" if comment else "")
    elif comment:
        yield "Cancelled", comment
    yield from ((name.capitalize(), _time(times[name])) for name in ("started", "ended") if times[name])


def _quoted(comment: str) -> str:
    return f"\n“{comment}”" if comment else ""


def _later_runs(pack: Pack) -> Iterator[Row]:
    if not (later := pack["later_runs"]):
        if any(decision["until"] for decision in pack["decisions"]):
            yield "Standing approval", "None was given: that takes a day from every officer who is needed."
        return
    covering = pack["standing_approval"]
    given = f"given with run {covering['run']}" if covering else "given with this run"
    until = until_in_words(datetime.fromisoformat(later["until"]))
    if not later["revoked_at"]:
        yield "Standing approval", f"{given}, for later runs until {until}"
        return
    ended = f"revoked by {later['revoked_by']}" if later["revoked_by"] else "ended"
    yield "Standing approval", f"{given}, and {ended}, {_time(later['revoked_at'])}{_quoted(later['comment'])}"


def _columns(pack: Pack) -> Iterator[Block]:
    tables = defaultdict(list)
    for column in pack["columns"]:
        technique = f" ({column['technique']})" if column["technique"] not in ("", "keep") else ""
        tables[column["table"]].append(
            [
                column["column"],
                column["holds"],
                column["outcome"] + technique,
                column["treatment"].replace("\n", "\n• "),
            ]
        )
    for name, rows in pack["rows"].items():
        is_counted = pack["state"] == "succeeded" and tables[name]
        yield Heading(f"{name}: {rows:,} rows read" if is_counted else name, 9.5)
        yield (
            TableBlock([5, 3.5, 4, 12.5], tables[name], ["Column", "Holds", "Outcome", "Treatment"])
            if tables[name]
            else "Copied without its rows."
        )
