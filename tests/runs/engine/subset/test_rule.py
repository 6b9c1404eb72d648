"""Random schemas and subsets, against a plain model of the rule that works on sets of rows."""

import random
from dataclasses import dataclass, field

import pytest

from runs.engine.subset import finder
from tests.support.subset_sources import Databases, reference, subset_job

# The first is sent to a database, and the second is worked out by maskgov.
CONDITIONS = ["n >= {0} AND n < {1}", "n + 1 > {0} AND NOT (n + 0 >= {1})"]


@dataclass
class Ref:
    table: str
    columns: list
    parent: str
    parent_columns: list
    is_declared: bool
    kind: str | None = None
    """Only the rows of this kind refer by it."""
    is_cut: bool = False

    def holds_for(self, row):
        return self.kind in (None, row["kind"]) and all(row[column] is not None for column in self.columns)


@dataclass
class Case:
    rows: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    refs: list = field(default_factory=list)
    masked: set = field(default_factory=set)
    ranges: dict = field(default_factory=dict)
    """By setting and table, the values of n that meet its condition."""
    whole: list = field(default_factory=list)
    needed: list = field(default_factory=list)


def random_case(dice):
    case = Case()
    names = [f"t{number}" for number in range(dice.randint(4, 7))]
    for name in names:
        case.keys[name] = dice.choice([["id"], ["id"], ["a", "b"], []])
        case.rows[name] = [
            {"tag": f"{name}r{n}", "id": n, "a": n % 3, "b": f"k{n // 3}", "n": dice.choice([*range(10), None])}
            | {"kind": dice.choice("xyz"), "secret": "Ida"}
            for n in range(dice.randint(4, 12))
        ]
    for number in range(dice.randint(len(names) - 1, len(names) + 3)):
        add_references(case, dice, f"r{number}", *dice.choices(names, k=2))
    case.masked = set(dice.sample(names, dice.randint(0, 2)))
    for setting, counts, width in (("start", [0, 1, 1, 1, 2], 3), ("filter", [0, 1, 2], 6), ("exclude", [0, 1], 1)):
        lows = {name: dice.randrange(11 - width) for name in dice.sample(names, dice.choice(counts))}
        case.ranges[setting] = {name: range(low, low + width) for name, low in lows.items()}
    whole, needed = dice.sample(names, 2)
    case.whole = [whole] if dice.random() < 0.3 else []
    case.needed = [needed] if dice.random() < 0.3 else []
    return case


def add_references(case, dice, stem, table, parent):
    parent_columns = dice.choice([["id"], ["a", "b"]])
    columns = [f"{stem}_{column}" for column in parent_columns]
    is_cut = dice.random() < 0.2
    is_polymorphic = dice.random() < 0.25
    parents = {"x": parent, "y": dice.choice(list(case.rows))} if is_polymorphic else {None: parent}
    is_declared = not is_polymorphic and bool(case.keys[parent]) and dice.random() < 0.7
    case.refs += [
        Ref(table, columns, name, parent_columns, is_declared, kind, is_cut) for kind, name in parents.items()
    ]
    for row in case.rows[table]:
        other = dice.choice(case.rows[parents.get(row["kind"], parent)])
        for own, theirs in zip(columns, parent_columns, strict=True):
            row[own] = other[theirs] if dice.random() < 0.8 else None
        if not is_declared and dice.random() < 0.1:
            row[columns[0]] = 99  # which has no parent


def closure(found, edges):
    found = set(found)
    while more := {to for start, to in edges if start in found} - found:
        found |= more
    return found


def expected_rows(case):
    def meeting(setting, table):
        wanted = case.ranges[setting].get(table)
        return {row["tag"] for row in case.rows[table] if wanted is None or row["n"] in wanted}

    def parents_of(ref, row):
        key = [row[column] for column in ref.columns]
        found = (other for other in case.rows[ref.parent] if [other[name] for name in ref.parent_columns] == key)
        return {other["tag"] for other in found} if ref.holds_for(row) else set()

    refs = [ref for ref in case.refs if not ref.is_cut]
    links = [
        (ref, row["tag"], parent) for ref in refs for row in case.rows[ref.table] for parent in parents_of(ref, row)
    ]
    starts = set(case.ranges["start"])
    leads_to = {name: closure([name], [(ref.table, ref.parent) for ref in refs]) for name in case.rows}

    excluded = {tag for table in case.ranges["exclude"] for tag in meeting("exclude", table)}
    excluded = closure(excluded, [(parent, child) for _, child, parent in links])

    downward = [
        (parent, child)
        for ref, child, parent in links
        if child in meeting("filter", ref.table) - excluded
        and not (ref.table in starts and ref.table in leads_to[ref.parent])
    ]
    copied = closure({tag for table in starts for tag in meeting("start", table)} - excluded, downward)

    for table, rows in case.rows.items():
        toward = [ref for ref in refs if ref.table == table and leads_to[ref.parent] & starts]
        if table in case.needed:
            continue
        if table not in case.whole and starts:
            if table in starts or table in case.masked or any(ref.kind is None for ref in toward):
                continue
            rows = [row for row in rows if row["kind"] not in {ref.kind for ref in toward}]
        copied |= {row["tag"] for row in rows} & meeting("filter", table) - excluded

    copied = closure(copied, [(child, parent) for _, child, parent in links])
    assert not copied & excluded

    expected = {table: [dict(row) for row in rows if row["tag"] in copied] for table, rows in case.rows.items()}
    for ref in case.refs:
        for row in expected[ref.table] if ref.is_cut else ():
            if ref.holds_for(row) and not parents_of(ref, row) & copied:
                row[ref.columns[0]] = None
    return expected


def script_of(case, kind):
    statements = ["SET foreign_key_checks = 0"] if kind == "mariadb" else []
    later = []
    for table, rows in case.rows.items():
        parts = []
        for column in rows[0]:
            is_text = column in ("tag", "kind", "secret") or column.endswith("b")
            parts.append(
                f"{column} {'varchar(30)' if is_text else 'int'}{' NOT NULL' if column in case.keys[table] else ''}"
            )
        if key := case.keys[table]:
            parts += [f"PRIMARY KEY ({', '.join(key)})", "UNIQUE (a, b)" if key == ["id"] else "UNIQUE (id)"]
        for ref in case.refs:
            if ref.table == table and ref.is_declared:
                clause = (
                    f"FOREIGN KEY ({', '.join(ref.columns)}) REFERENCES {ref.parent} ({', '.join(ref.parent_columns)})"
                )
                if kind == "postgres":
                    later.append(f"ALTER TABLE {table} ADD {clause}")
                else:
                    parts.append(clause)
        values = ", ".join(repr(tuple(row.values())).replace("None", "NULL") for row in rows)
        statements += [f"CREATE TABLE {table} ({', '.join(parts)})", f"INSERT INTO {table} VALUES {values}"]
    return ";\n".join([*statements, *later, *(["ANALYZE"] if kind == "postgres" else [])])


def settings_of(case, dice, ending=""):
    """Return the subset and the masks."""
    subset = {
        setting: {table + ending: dice.choice(CONDITIONS).format(n.start, n.stop) for table, n in ranges.items()}
        for setting, ranges in case.ranges.items()
    }
    subset["cut"] = sorted({f"{ref.table}{ending}.{ref.columns[0]}" for ref in case.refs if ref.is_cut})
    subset["whole"] = [table + ending for table in case.whole]
    subset["needed"] = [table + ending for table in case.needed]
    return subset, {table + ending: {"secret": "first_name"} for table in case.masked}


def written(ref, ending=""):
    child = f"{ref.table}{ending}.{','.join(ref.columns)}"
    return reference(child, f"{ref.parent}{ending}.{','.join(ref.parent_columns)}", ref.kind and f"kind = '{ref.kind}'")


def comparable(rows):
    cells = ({name: "" if value is None else str(value) for name, value in row.items()} for row in rows)
    return sorted((row | {"secret": ""} for row in cells), key=lambda row: row["tag"])


def vary_the_way(monkeypatch, seed):
    """Tables this small would always be looked up, so some seeds scan them, and some hold them in memory."""
    if seed % 3 == 1:
        monkeypatch.setattr(finder, "_FEW_KEYS", 0)
    if seed % 3 == 2:
        monkeypatch.setattr(finder, "_LOOKUPS_BEFORE_AN_INDEX", 0)
        monkeypatch.setattr(finder, "_SCANS_BEFORE_AN_INDEX", 0)


SEEDS = {"sqlite": range(15), "postgres": range(100, 103), "mariadb": range(200, 203)}


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind, seeds in SEEDS.items() for seed in seeds])
def test_a_database_gives_the_rows_of_the_model(request, monkeypatch, world, kind, seed):
    dice = random.Random(seed)
    case = random_case(dice)
    db = Databases(request, kind)
    vary_the_way(monkeypatch, seed)
    subset, masks = settings_of(case, dice)

    references = [written(ref) for ref in case.refs if not ref.is_declared]
    target = db.copy(db.source(script_of(case, kind)), subset, masks, references)

    for table, expected in expected_rows(case).items():
        names = list(case.rows[table][0])
        found = [dict(zip(names, row, strict=True)) for row in target.rows(f"SELECT * FROM {table}")]
        assert comparable(found) == comparable(expected), table


@pytest.mark.parametrize("seed", range(300, 303))
def test_files_give_the_rows_of_the_model(monkeypatch, world, seed):
    dice = random.Random(seed)
    case = random_case(dice)
    vary_the_way(monkeypatch, seed)
    files = {}
    for table, rows in case.rows.items():
        lines = [rows[0], *(["" if value is None else str(value) for value in row.values()] for row in rows)]
        files[f"{table}.csv"] = "".join(",".join(line) + "\n" for line in lines)
    subset, masks = settings_of(case, dice, ".csv")
    target = world.folder()

    references = [written(ref, ".csv") for ref in case.refs]
    world.succeed(subset_job(world, world.folder(files), target, subset, masks, references))

    for table, expected in expected_rows(case).items():
        assert comparable(target.rows(f"{table}.csv")) == comparable(expected), table
