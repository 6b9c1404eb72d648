"""What stops a subset's run after its approval."""

import pytest

from runs.engine.subset import selection
from runs.engine.subset.finder import RowFinder
from runs.engine.subset.selection import RowSelection
from runs.models import State
from tests.support.subset_sources import check_of, reference

SHOP = """
    CREATE TABLE person (id int NOT NULL PRIMARY KEY, email varchar(60));
    CREATE TABLE sale (id int NOT NULL PRIMARY KEY, buyer int, seller int, note text);
    INSERT INTO person VALUES (1, 'ida.quill@northmail.org'), (2, 'bo.marsh@northmail.org'),
        (3, 'cy.fen@northmail.org');
    INSERT INTO sale VALUES (1, 1, 2, '{}'), (2, 3, 3, '{}')"""
REFERENCES = [reference("sale.buyer", "person.id"), reference("sale.seller", "person.id")]
FIRST = {"start": {"person": "id = 1"}}
MASKS = {"person": {"email": "email"}}


def attempt(db, subset, notes=("", "")):
    return db.world.attempt(db.job(db.source(SHOP.format(*notes)), subset, MASKS, REFERENCES))


def test_the_values_of_rows_outside_the_subset_are_still_searched_for(db):
    run = attempt(db, FIRST, ("Ask cy.fen@northmail.org", ""))
    assert run.state == State.FAILED
    assert "sale.note" in run.problems[0]
    assert "cy.fen" not in str(run.problems)


def test_a_leak_in_a_row_outside_the_subset_does_not_stop_it(lite):
    run = attempt(lite, FIRST, ("Nothing to add", "Ask ida.quill@northmail.org"))
    assert run.state == State.SUCCEEDED
    assert check_of(run)["detail"] == "References checked: 2. Each leads to a row that was copied."


def lose_the_last_batch(monkeypatch):
    with_ids = RowFinder.with_ids
    monkeypatch.setattr(RowFinder, "with_ids", lambda *given: list(with_ids(*given))[:-1])


def forget_parents(monkeypatch):
    monkeypatch.setattr(RowSelection, "_need_parents_of", lambda *given, **named: None)


def forget_exclusions(monkeypatch):
    monkeypatch.setattr(RowSelection, "_without_excluded", lambda self, rows: rows)


def forget_children(monkeypatch):
    monkeypatch.setattr(RowFinder, "children", lambda *given: ())


@pytest.mark.parametrize(
    ("fault", "subset", "said"),
    [
        (lose_the_last_batch, FIRST, "person: the subset has 2 of its rows, but 0 were found again"),
        (forget_parents, FIRST, "sale.seller refers to rows of person that the subset leaves out"),
        (forget_exclusions, {"exclude": {"person": "id = 3"}}, "person: 1 excluded rows were read"),
        (forget_children, {"exclude": {"person": "id = 2"}}, "sale.seller refers to rows of person that the subset"),
    ],
)
def test_the_check_finds_a_fault_in_the_choice_of_rows(lite, monkeypatch, fault, subset, said):
    fault(monkeypatch)

    run = attempt(lite, subset)

    assert run.state == State.FAILED
    assert not check_of(run)["passed"]
    assert said in check_of(run)["detail"]
    assert not lite.last_target.path.exists()


@pytest.mark.parametrize(("limit", "value"), [("MOST_KEYS", 2), ("MOST_KEY_BYTES", 20)])
def test_past_the_limit_of_keys_the_run_refuses(lite, monkeypatch, limit, value):
    monkeypatch.setattr(selection, limit, value)
    run = attempt(lite, FIRST)
    assert run.state == State.FAILED
    assert "It got there in person. Narrow its start" in run.problems[0]
