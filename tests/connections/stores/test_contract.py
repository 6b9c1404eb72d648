"""What every store must do, as a source and as a target."""

import polars as pl
import pytest

from connections.catalogue import selection
from connections.opening import open_store, read_source
from connections.stores.capabilities import StorageProvider, Target
from governance.errors import Refusal
from runs.models import State
from tests.support.places import kinds

KINDS = kinds()
COLUMNS = {"id": "int", "email": "text", "born": "date", "paid": "money", "note": "text"}
SHIFT = {"technique": "date_shift", "subject": "id"}
RULES = {"id": "key", "email": "email", "born": SHIFT, "paid": "keep", "note": "keep"}
NOTES = ['a "quoted", word', "back\\slash \\N", "Zoë 北京 🙂", "NULL", "007", "=1+1", "it's; %s ?", None, ""]
ROWS = [
    (str(1001 + n), f"ida.quill{n}@northmail.org" if n else None, f"19{70 + n}-03-17", f"{n * 7 - 20}.25", note)
    for n, note in enumerate(NOTES)
]


@pytest.fixture(params=sorted(KINDS))
def new(request, world):
    return lambda kind=request.param: KINDS[kind](request)


def filled(place, rows=ROWS):
    place.put("person", COLUMNS, rows)
    return place


def rules_for(source):
    return {source.table("person"): RULES}


def job_for(world, source, target, **options):
    if source.table("person") != target.table("person") and not target.is_database:
        options["target_tables"] = {source.table("person"): target.table("person")}
    return world.job(source, target, rules_for(source), **options)


def read(place, *through):
    has_nulls = all(one.has_nulls for one in (place, *through))
    return sorted(tuple(value if has_nulls else value or None for value in row) for row in place.rows("person"))


def test_a_copy_is_masked_as_in_postgresql_within_its_kind_and_across_kinds(world, new):
    source, postgres, expected = filled(new()), filled(new("postgresql")), new("postgresql")
    world.succeed(job_for(world, postgres, expected))
    assert not {row[0] for row in read(expected)} >= {row[0] for row in ROWS}
    assert "northmail" not in str(read(expected))
    before, typed = source.state(), filled(new("postgresql"), [])

    for origin, target, load in [(source, new(), "create"), (postgres, new(), "create"), (source, typed, "truncate")]:
        world.succeed(job_for(world, origin, target, load=load))
        assert read(target, origin) == read(expected, origin, target)

    assert source.state() == before


def test_create_refuses_what_exists_and_replace_leaves_the_rest(world, new):
    source, target = filled(new()), filled(new(), ROWS[:1])
    target.put("bystander", {"id": "int", "word": "short"}, [("1", "here")])
    job = job_for(world, source, target)

    assert "already has" in world.refused(job)
    world.succeed(world.change(job, load="replace"))

    assert len(target.rows("person")) == len(ROWS)
    assert target.rows("bystander") == [("1", "here")]


@pytest.mark.parametrize("load", ["replace", "append"])
def test_a_failed_check_leaves_the_target_as_it_was(world, new, load):
    source, target = filled(new(), [*ROWS[:-1], (*ROWS[-1][:4], ROWS[1][1])]), filled(new(), ROWS[:1])
    before = target.state()

    run = world.attempt(job_for(world, source, target, load=load))

    assert run.state == State.FAILED
    assert "note holds" in run.problems[0]
    assert target.state() == before


def test_a_column_that_appears_after_approval_stops_the_run(world, new):
    source, target = filled(new()), new()
    before, run = target.state(), world.approve(world.request(job_for(world, source, target)))
    source.put("person", COLUMNS | {"passport": "short"}, [(*row, "K8812093") for row in ROWS])

    assert "passport is new" in str(world.perform(run).problems)
    assert target.state() == before


def test_the_source_is_refused_as_a_target(world, new):
    source = filled(new())

    assert "under another name" in world.refusal(source, source, rules_for(source), load="replace")


def test_rows_go_into_what_exists(world, new):
    source, target = filled(new(), ROWS[:4]), new()
    job = job_for(world, source, target, load="append")
    world.succeed(job)
    filled(source, ROWS[4:])
    world.succeed(job)
    assert len(target.rows("person")) == len(ROWS)

    filled(source, [(*ROWS[0][:4], "changed")])
    job = world.change(job, load="upsert", match_on=["id"])
    if target.is_database:
        world.succeed(job)
        assert [row[4] == "changed" for row in target.rows("person")].count(True) == 1
        assert len(target.rows("person")) == len(ROWS)
    else:
        assert "upsert" in world.refused(job)

    world.succeed(world.change(job, load="truncate", match_on={}))
    assert [row[4] for row in target.rows("person")] == ["changed"]


def test_a_store_tells_afterwards_whether_a_copy_was_published(world, new):
    source, target = filled(new()), new()
    run = world.request(job_for(world, source, target))
    plan, before = run.plan.content, target.state()

    with open_store(run.target, Target) as store:
        for publishes in (False, True):
            with read_source(run.source, selection([])) as reader, store.write(reader, plan.loading) as writer:
                writer.load(reader.catalogue.tables[0], [])
                writer.complete()
                receipt = writer.receipt()
                assert store.settle(receipt) is None
                with pytest.raises(Refusal, match="Another run"), store.write(reader, plan.loading):
                    pass
                if publishes:
                    writer.publish()
            assert store.settle(receipt) is publishes
            assert (target.state() != before) is publishes


def test_storage_remembers(world, new):
    world.apply(connections=[{"name": "memory", "role": "storage", "url": new().url}])
    memory = world.connection("memory")
    pairs = pl.DataFrame({"original": ["0a"], "entry": ["0b"]})

    with open_store(memory, StorageProvider) as store, store.storage() as storage:
        storage.add("ab12", pairs)
        with pytest.raises(Refusal, match="Another run"), store.storage():
            pass

    with open_store(memory, StorageProvider) as store, store.storage() as storage:
        assert storage.load("ab12").equals(pairs)
        assert storage.load("cd34").is_empty()
