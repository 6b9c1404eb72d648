import random

import polars as pl
import pytest

from connections.catalogue import Column, Table
from masking.info_types import InfoType
from rules.treatment import TreatedTable, Treatment
from runs.delphix.client.comparison import Comparison, TableHashes

ROWS = 3000
IDS = list(range(1, ROWS + 1))


def drawn(choices, seed):
    return random.Random(seed).choices(choices, k=ROWS)


def shuffled(values, seed=0):
    return random.Random(seed).sample(values, len(values))


def compared(before, after, *, kept=(), reorder=True, kind="text"):
    columns = tuple(Column(name=name, type=kind, kind=kind) for name in before)
    treatments = {name: Treatment(technique="keep" if name in kept else "scramble") for name in before}
    treated, sides = TreatedTable(table=Table(name="t", columns=columns), treatments=treatments), []
    for values, is_reordered in ((before, False), (before | after, reorder)):
        frame = pl.DataFrame(values).cast(pl.String)
        sides.append(TableHashes(treated))
        for batch in (frame[shuffled(range(ROWS), 9)] if is_reordered else frame).iter_slices(700):
            sides[-1].add(batch)
    return Comparison(*sides)


def is_refused(before, after, holds=None, **how):
    comparison = compared(before, after, **how)
    return comparison.is_same("x") or comparison.unchanged("x", holds)[1]


NAMES, OTHERS = ([f"{word} {n}" for n in IDS] for word in ("Ida", "Eve"))
HALF = NAMES[:1500] + OTHERS[1500:]
STATUS, DAYS = drawn("abc", 1), drawn(range(1, 1000), 2)
SSNS = [f"{100 + n % 700}-45-{n:04}" for n in IDS]


@pytest.mark.parametrize(
    ("before", "after", "how"),
    [
        ({"id": IDS, "x": drawn("fm", 1)}, {"x": drawn("fm", 2)}, {"kept": ["id"]}),
        ({"id": IDS, "x": drawn(range(50), 1)}, {"x": drawn(range(50), 2)}, {"kept": ["id"], "reorder": False}),
        ({"status": STATUS, "x": IDS}, {"x": shuffled(IDS)}, {"kept": ["status"]}),
        ({"id": IDS, "x": NAMES}, {"x": shuffled(NAMES)}, {"kept": ["id"]}),
        (
            {"year": [day // 365 for day in DAYS], "name": NAMES, "x": DAYS},
            {"name": OTHERS, "x": [day + 3 for day in DAYS]},
            {"kept": ["year"]},
        ),
        ({"id": IDS, "x": [None, "", "-"] * 1000}, {}, {"kept": ["id"]}),
    ],
    ids=["drawn from two", "drawn from fifty", "keys permuted", "shuffled", "days shifted", "nothing to mask"],
)
def test_masking_passes_although_values_recur(before, after, how):
    assert not is_refused(before, after, **how)


@pytest.mark.parametrize(
    ("before", "after", "how"),
    [
        ({"name": NAMES, "x": IDS}, {"name": OTHERS}, {}),
        ({"id": IDS, "x": ["same"] * ROWS}, {}, {"kept": ["id"]}),
        ({"id": IDS, "x": NAMES}, {"x": NAMES[:60] + OTHERS[60:]}, {"kept": ["id"]}),
        ({"id": IDS, "x": STATUS}, {"x": STATUS[:1500] + drawn("abc", 5)[1500:]}, {"kept": ["id"]}),
        ({"name": NAMES, "x": NAMES}, {"name": HALF, "x": HALF}, {}),
        ({"name": NAMES, "x": NAMES}, {"name": OTHERS, "x": HALF}, {"reorder": False}),
        ({"id": IDS, "x": SSNS}, {"x": shuffled(SSNS)}, {"kept": ["id"], "holds": InfoType.US_SOCIAL_SECURITY_NUMBER}),
        ({"x": [f"{n}.50" for n in IDS]}, {"x": [f"{n}.5" for n in IDS]}, {"kind": "decimal"}),
    ],
    ids=[
        "only reordered",
        "constant",
        "one in fifty",
        "half of few",
        "half the rows",
        "in order",
        "real ones",
        "respelt",
    ],
)
def test_values_that_were_left_are_found(before, after, how):
    assert is_refused(before, after, **how)


def test_kept_values_must_stay_in_their_rows():
    before = {"id": IDS, "x": NAMES}
    assert compared(before, {}, kept=before).keeps_rows_together
    assert not compared(before, {"x": shuffled(NAMES)}, kept=before).keeps_rows_together
