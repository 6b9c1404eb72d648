"""Masking at apply: another tool's trail, written here by hand."""

import gzip
import json
from types import SimpleNamespace

import pytest

from connections.stores.files.debezium import events, foreign_listener
from connections.stores.files.debezium.encodings import Whole, declared
from runs.lifecycle.streams import services
from tests.support.servers import wait_for
from tests.support.streams import Live
from tests.support.trails import address, append, event, field, unscaled
from tests.support.world import kept

PARTY = {"ID": field("int32"), "ID_TYPE": field("string"), "ID_NUMBER": field("string")}
ENDING = {"technique": "expression", "sql": "'XXX-XX-' || SUBSTR(ID_NUMBER, 8, 4)"}
BY_TYPE = {"technique": "case", "when": [{"if": "TRIM(ID_TYPE) IN ('SSN', 'EIN')", "then": ENDING}], "else": "nullify"}
NOTES = {"HR.PARTY": kept("ID", "NOTE")}


@pytest.fixture
def follow(world, postgres, monkeypatch):
    postgres.main.run("GRANT SET ON PARAMETER session_replication_role TO loader")
    monkeypatch.setattr(events, "MOMENT", 0.03)
    monkeypatch.setattr(foreign_listener, "QUIET_SECONDS", 0.1)

    def start(files, rules, target=None, **options):
        folder, options = world.folder(files), options or {"match_on": "ID"}
        live = Live(world, address(folder), target or postgres.target(), rules, fresh=None, content=None, **options)
        live.folder = folder
        return live

    return start


def expect(live, rows, query='SELECT * FROM "HR"."PARTY" ORDER BY 1'):
    wait_for(lambda: live.look().problems or live.target.rows(query) == rows, 20)
    assert live.run.problems == []


def note(op, number, text="", **options):
    row = {"ID": number, "NOTE": text}
    return event(op, row if op == "d" else None, None if op == "d" else row, **options)


@pytest.mark.parametrize("fields", [PARTY, None], ids=["with schemas", "without"])
def test_an_id_number_from_oracle_is_masked_by_its_type_through_insert_update_and_delete(follow, postgres, fields):
    target = postgres.target()
    target.run("CREATE SCHEMA hr; CREATE TABLE hr.party (id int PRIMARY KEY, id_type text, id_number text)")
    ssn, passport = (dict(zip(PARTY, row, strict=True)) for row in [(1, "SSN ", "219-09-9999"), (2, "PP", "K8812093")])
    rules = {"HR.PARTY": kept("ID", "ID_TYPE", ID_NUMBER=BY_TYPE)}
    live = follow({"9.json": event("r", None, passport, fields=fields)}, rules, target, load="truncate")
    insert, retyped = event("c", None, ssn, fields=fields, tx="0a"), ssn | {"ID_TYPE": "PP"}
    update, delete = event("u", ssn, retyped, fields=fields, tx="0b"), event("d", retyped, fields=fields, tx="0c")

    for name, lines, rows in [
        ("9.json", [insert], [(1, "XXX-XX-9999"), (2, None)]),
        ("10.json", [insert, update], [(1, None), (2, None)]),  # the first again, as after a restart
        ("11.json", [delete, "null\n", '{"schema":null,"payload":null}\n', delete], [(2, None)]),
    ]:
        append(live.folder, name, *lines)
        expect(live, rows, "SELECT id, id_number FROM hr.party ORDER BY 1")

    append(live.folder, "11.json", event("c", None, ssn | {"ID": 3, "PHONE": "(617) 555-0142"}))
    assert "column HR.PARTY.PHONE is new" in live.paused()
    assert target.column("SELECT id FROM hr.party") == [2]
    live.start(live.next_request())
    expect(live, [(2, None), (3, "XXX-XX-9999")], "SELECT id, id_number FROM hr.party ORDER BY 1")
    assert target.value('SELECT "PHONE" FROM hr.party WHERE id = 3') not in (None, "(617) 555-0142")


def test_encoded_values_mask_as_they_do_from_a_database(world, postgres, follow):
    decimal, time = "org.apache.kafka.connect.data.Decimal", "io.debezium.time"
    padded = {"__debezium.source.column.type": "CHAR", "__debezium.source.column.length": "6"}
    guid = "6f9619ff-8b86-4011-b42d-00c04fc964ff"
    columns = {
        "ID": (
            "numeric",
            "4711",
            "key",
            field("struct", "io.debezium.data.VariableScaleDecimal"),
            {"scale": 1, "value": unscaled(47110)},
        ),
        "PAY": ("numeric(8, 2)", "-1234.50", "keep", field("bytes", decimal, scale="2"), unscaled(-123450)),
        "BORN": ("date", "1969-12-30", "date_shift", field("int32", f"{time}.Date"), -2),
        "HIRED": ("timestamp", "2018-06-20 15:13:16", "date_shift", field("int64", f"{time}.Timestamp"), 1529507596000),
        "SEEN": (
            "timestamp",
            "2018-06-20 15:13:16.9451",
            "keep",
            field("int64", f"{time}.NanoTimestamp"),
            1529507596945100000,
        ),
        "PAID": (
            "timestamptz",
            "2018-06-20 13:13:16.5Z",
            "date_shift",
            field("string", f"{time}.ZonedTimestamp"),
            "2018-06-20T15:13:16.500+02:00",
        ),
        "OPENS": ("time", "08:30:00.25", "keep", field("int64", f"{time}.MicroTime"), 30600250000),
        "PHOTO": ("bytea", "\\x00ff", "keep", field("bytes"), "AP8="),
        "CODE": ("char(6)", "ab", "scramble", field("string") | {"parameters": padded}, "ab    "),
        "GUID": ("uuid", guid, "key", field("string", "io.debezium.data.Uuid"), guid.upper()),
        "EMAIL": ("text", "ida@northmail.org", "email", field("string"), "ida@northmail.org"),
        "OK": ("boolean", "true", "keep", field("boolean"), True),
    }
    types, values, rules, fields, row = ({n: c[at] for n, c in columns.items()} for at in range(5))
    definitions, literals = ", ".join(f'"{n}" {t}' for n, t in types.items()), "', '".join(values.values())
    source = postgres.database(f"""CREATE SCHEMA "HR"; CREATE TABLE "HR"."PARTY" ({definitions}, PRIMARY KEY ("ID"));
        INSERT INTO "HR"."PARTY" VALUES ('{literals}')""")
    world.mask(source, copy := postgres.target(), {"HR.PARTY": rules})

    line = event("r", None, row, fields=fields, key={"schema": {}, "payload": {"ID": row["ID"]}})
    live = follow({"2024-03-01T10.jsonl.gz": gzip.compress(line.encode())}, {"HR.PARTY": rules}, load="create")
    [wanted] = copy.rows('SELECT * FROM "HR"."PARTY"')
    expect(live, [(*wanted[:8], wanted[8].rstrip(), *wanted[9:])])


def test_a_transaction_commits_whole_and_a_half_written_line_waits(follow, monkeypatch):
    monkeypatch.setattr(events, "MOST_CHANGES", 3)
    live = follow({"a.jsonl": note("r", 0)}, NOTES)
    last, begin, end = note("c", 9, "é", tx="1"), *(json.dumps({"status": s}) + "\n" for s in ("BEGIN", "END"))

    for first, rest, count in [
        ([*(note("c", n, tx="1") for n in range(1, 9)), last[:40]], [last[40:]], 10),
        ([begin, note("d", 1, tx="2"), note("d", 2, tx="2")], [note("d", 3, tx="2"), end], 7),
    ]:
        wait_for(lambda: live.target.column('SELECT 1 FROM "HR"."PARTY"'), 20)
        before = live.target.dump()
        append(live.folder, "a.jsonl", *first)
        live.target.run("SELECT pg_sleep(0.5)")
        assert live.target.dump() == before
        append(live.folder, "a.jsonl", *rest)
        expect(live, [(count,)], 'SELECT count(*) FROM "HR"."PARTY"')


def test_a_long_value_that_was_not_sent_stays_even_when_the_key_changes(follow):
    live, unsent = follow({"1.json": note("r", 1, "long") + note("r", 2, "longer")}, NOTES), events.UNAVAILABLE
    expect(live, [(1, "long"), (2, "longer")])

    append(live.folder, "1.json", note("u", 1, unsent), note("d", 2, unsent), "null\n", note("c", 3, unsent))
    expect(live, [(1, "long"), (3, "longer")])
    append(live.folder, "1.json", note("d", 2, unsent), note("c", 3, unsent), note("c", 5))  # as after a restart
    expect(live, [(1, "long"), (3, "longer"), (5, "")])
    append(live.folder, "1.json", note("c", 4, unsent))
    assert "Line 10 of 1.json has a new row without its value of HR.PARTY.NOTE" in live.paused()


def test_a_new_table_a_bad_line_or_a_late_file_pauses_the_stream(world, follow):
    live = follow({"2.json": note("r", 1)}, NOTES)
    expect(live, [(1, "")])
    append(live.folder, "1.json", note("c", 2))
    assert "its name comes before" in live.paused()
    (live.folder.path / "1.json").rename(live.folder.path / "3.json")
    live.folder.write("4.json", '{"ida@northmail.org\n')
    services.resume_run(actor=world.engineer, run=live.run)
    assert live.paused() == "Line 1 of 4.json is not JSON. A trail has one whole event on each line."
    live.folder.write("4.json", note("c", 1, table="PET"))
    services.resume_run(actor=world.engineer, run=live.run)
    assert "table HR.PET is new" in live.paused()


def test_a_table_is_not_filled_anew_from_a_trail_that_has_lost_its_start(world, follow):
    live = follow({"1.json": note("r", 1), "2.json": note("c", 2)}, NOTES)
    expect(live, [(1, ""), (2, "")])
    (live.folder.path / "1.json").unlink()
    append(live.folder, "2.json", event("c", None, {"ID": 3, "NOTE": "", "SIZE": 1}))
    live.start(live.next_request())

    assert "some of its files have been removed" in live.paused()
    assert live.target.value('SELECT count(*) FROM "HR"."PARTY"') == 2


def test_an_unmasked_trail_becomes_a_signed_one_with_its_repeats(world, follow):
    signed, again = world.folder(), note("c", 4711, "ida@northmail.org")
    live = follow({"1.json": again}, {"HR.PARTY": kept("ID", NOTE="email")}, address(signed))
    wait_for(lambda: live.look().stream.counts["insert"], 20)
    append(live.folder, "1.json", again, note("c", 1))
    wait_for(lambda: live.look().stream.counts["insert"] == 3, 20)

    applying = follow({name: text for name, text in signed.contents().items() if text}, {}, load="create")
    expect(applying, [(1,), (4711,)], 'SELECT "ID" FROM "HR"."PARTY" ORDER BY 1')
    assert "northmail" not in applying.target.dump()


def test_what_cannot_be_known_is_refused_with_its_cause(world, postgres):
    target = postgres.target()
    target.run("CREATE SCHEMA hr; CREATE TABLE hr.party (id int, born date, pay numeric, rate numeric)")
    trail = address(world.folder({"1.json": event("r", None, {"ID": 1, "BORN": 19000, "PAY": "1234", "RATE": "1.5"})}))
    rules = {"HR.PARTY": kept("ID", "BORN", "PAY", "RATE")}

    said = world.refusal(trail, target, rules, follow={}, load="truncate")
    assert "HR.PARTY.BORN is a date or a time, but its events have only a number, and no schema" in said
    assert "HR.PARTY.PAY goes to a decimal number, but its events have only strings that may be Base64" in said
    assert "RATE goes" not in said
    assert "Name its key in the job's match_on" in world.refusal(trail, postgres.target(), rules, follow={})
    assert "has no rule for RATE" in world.refusal(trail, target, {"HR.PARTY": kept("ID", "BORN", "PAY")}, follow={})
    assert "Give the job follow" in world.refusal(trail, postgres.target(), rules)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (note("r", 1).replace("\n", "\r") * 2, "Line 1 of 1.json is not JSON"),
        (f"[{note('r', 1).strip()}]", "Line 1 of 1.json is no event"),
        (note("r", 1).encode("utf-16"), "Line 1 of 1.json is not in UTF-8"),
        ('\n{"ID": 1, "__op": "c"}\n', "Line 2 of 1.json is no event"),
        (event("r", None, {"ID": 1}, fields={"ID": field("int64", "com.example.Ticks")}), "as com.example.Ticks"),
    ],
    ids=["old line ends", "array", "UTF-16", "flattened", "unknown encoding"],
)
def test_a_file_that_is_no_trail_is_not_taken_for_an_unfinished_one(world, content, said):
    trail = address(world.folder({"1.json": content}))
    assert said in world.refusal(trail, address(world.folder()), NOTES, follow={})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Timestamp", [Whole(9223372036825200000), Whole(-9223372036832400000)]),
        ("MicroTimestamp", [Whole(9223372036825200000), Whole(-9223372036832400000)]),
        ("ZonedTimestamp", ["infinity", "-infinity"]),
        ("Date", [Whole(-2147472692), Whole(-2147472691)]),
    ],
)
def test_infinite_moments_are_read(name, values):
    encoding = declared({"name": f"io.debezium.time.{name}", "type": "int64"})
    assert list(map(encoding.decode, values)) == ["infinity", "-infinity"]


def test_an_address_that_comes_into_an_emptied_table_without_a_key_is_known(world, postgres, follow):
    def invite(op, email):
        return event(op, None, {"EMAIL": email}, table="INVITE")

    folder = world.folder({"1.json": note("r", 1) + invite("r", "eli.marsh@northmail.org")})
    world.discover(SimpleNamespace(url=address(folder)))
    rules = {"HR.PARTY": kept("ID", NOTE={"technique": "keep", "reason": "It names nobody."}), "HR.INVITE": "empty"}
    options = {"fresh": None, "content": None, "match_on": {"HR.PARTY": ["ID"]}}
    live = Live(world, address(folder), postgres.target(), rules, **options)
    expect(live, [(1, "")])
    append(folder, "2.json", invite("c", "una.vale@northmail.org"), note("c", 2, "Ask una.vale@northmail.org"))

    assert "that the plan masks in HR.INVITE.EMAIL" in live.paused()
    assert live.target.column('SELECT "ID" FROM "HR"."PARTY"') == [1]
