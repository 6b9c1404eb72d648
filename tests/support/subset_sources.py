"""Sources for subsets. Each row has a `tag` that is kept, by which a test tells which rows were copied."""

from connections.catalogue import selection
from connections.opening import read_catalogue
from tests.support.sqlite import SqliteFile

DATABASES = ["sqlite", "postgres", "mariadb"]


class Databases:
    """Makes sources and targets of one kind, and spells their tables' names."""

    def __init__(self, request, kind):
        self.kind = kind
        self.world = request.getfixturevalue("world")
        self._server = None if kind == "sqlite" else request.getfixturevalue(kind)

    def name(self, table):
        return f"public.{table}" if self.kind == "postgres" else table

    def source(self, script):
        return self._server.database(script).seen_by("reader") if self._server else SqliteFile(self.world, script)

    def target(self):
        return self._server.target() if self._server else SqliteFile(self.world)

    def job(self, source, subset, masks=None, references=(), target=None):
        """Every column is kept, but for the `masks`. The tables' names are given without their schema."""
        self.last_target = target or self.target()
        references = [one | {end: self.name(one[end]) for end in ("table", "parent")} for one in references]
        masks = {self.name(table): rules for table, rules in (masks or {}).items()}
        spelt = {
            setting: {self.name(table): value for table, value in given.items()}
            if isinstance(given, dict)
            else list(map(self.name, given))
            for setting, given in subset.items()
        }
        return subset_job(self.world, source, self.last_target, spelt, masks, references)

    def copy(self, source, subset, masks=None, references=(), **spec):
        self.run = self.world.succeed(self.job(source, subset, masks, references), **spec)
        return self.last_target


def subset_job(world, source, target, subset, masks=None, references=()):
    job = world.job(source, target, {}, subset=subset)
    rules = {}
    for table in read_catalogue(job.source, selection([])).tables:
        own = (masks or {}).get(table.name, {})
        kept = {column.name: "keep" for column in table.stored_columns}
        rules[table.name] = own if own == "empty" else kept | own
    world.apply(rulesets=[{"name": job.name, "tables": rules, "references": list(references)}])
    job.refresh_from_db()
    return job


def reference(child, parent, when=None):
    """Each end is given as table.column, or as table.first,second."""
    table, _, columns = child.rpartition(".")
    parent, _, parent_columns = parent.rpartition(".")
    ends = {"table": table, "columns": columns.split(","), "parent": parent}
    return ends | {"parent_columns": parent_columns.split(",")} | ({"when": when} if when else {})


def tags(database, *tables):
    """Return the tags of these tables' rows, in order and with spaces between them."""
    return " ".join(tag for table in tables for tag in sorted(database.column(f"SELECT tag FROM {table}")))


def check_of(run, name="Subset"):
    return next(check for check in run.checks if check["name"] == name)
