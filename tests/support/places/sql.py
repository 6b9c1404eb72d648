"""SQLite, MariaDB, and the databases that MASKGOV_TEST_SERVERS lends: see docs/stores.md."""

import os
from decimal import Decimal
from functools import partial

import sqlalchemy as sa

from tests.support.places import Place
from tests.support.sqlite import SqliteFile

DRIVERS = {"mysql": "mysql+pymysql", "mssql": "mssql+pymssql", "oracle": "oracle+oracledb", "sqlite": "sqlite"}
TYPES = {
    "int": sa.Integer(),
    "money": sa.Numeric(10, 2),
    "date": sa.Date(),
    "text": sa.Unicode(200),
    "short": sa.Unicode(10),
}


class SqlPlace(Place):
    is_database = True

    def __init__(self, url):
        self.url, address = url, sa.make_url(url)
        self.kind, self.has_nulls = address.drivername, address.drivername != "oracle"
        address = address.set(drivername=DRIVERS[self.kind], query={})
        if self.kind == "oracle":
            address = address._replace(database=None, query={"service_name": address.database})
        self.engine = sa.create_engine(address, poolclass=sa.NullPool)

    def table(self, name):
        return f"dbo.{name}" if self.kind == "mssql" else name

    def put(self, name, columns, rows):
        first = next(iter(columns))
        made = (sa.Column(c, TYPES[kind], primary_key=c == first, autoincrement=False) for c, kind in columns.items())
        table = sa.Table(name, sa.MetaData(), *made)
        with self.engine.begin() as session:
            table.drop(session, checkfirst=True)
            table.create(session)
            if self.kind == "oracle":
                session.exec_driver_sql("ALTER SESSION SET NLS_DATE_FORMAT = 'YYYY-MM-DD'")
            for row in rows:
                session.execute(sa.table(name, *map(sa.column, columns)).insert().values(row))

    def rows(self, name):
        with self.engine.connect() as session:
            return [tuple(map(_text, row)) for row in session.exec_driver_sql(f"SELECT * FROM {name}")]

    def state(self):
        return {name: sorted(self.rows(name), key=repr) for name in sa.inspect(self.engine).get_table_names()}


def _text(value):
    if isinstance(value, float | Decimal):
        return f"{value:.2f}"
    return None if value is None else str(value).removesuffix(" 00:00:00")


class SqlitePlace(SqlPlace):
    def __init__(self, request):
        self.file = SqliteFile(request.getfixturevalue("world"))
        super().__init__(self.file.url)

    def state(self):
        return self.file.folder.contents()


class MariaPlace(SqlPlace):
    def __init__(self, request):
        self.database = request.getfixturevalue("mariadb").target()
        super().__init__(self.database.url)

    def state(self):
        return self.database.dump()


def lent_place(urls, request):
    """The next of someone's own databases, emptied."""
    taken = request.node.__dict__.setdefault("lent_places", [])
    place = SqlPlace(next(url for url in urls if url not in taken))
    taken.append(place.url)
    everything = sa.MetaData()
    everything.reflect(place.engine)
    everything.drop_all(place.engine)
    return place


LENT = os.environ.get("MASKGOV_TEST_SERVERS", "").split()
KINDS = {"sqlite": SqlitePlace, "mariadb": MariaPlace} | {
    f"own-{kind}": partial(lent_place, [url for url in LENT if url.startswith(f"{kind}:")])
    for kind in {url.partition(":")[0] for url in LENT}
}
