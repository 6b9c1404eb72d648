from tests.support.places import Place

TYPES = {"int": "integer", "money": "numeric(10,2)", "date": "date", "text": "text", "short": "varchar(10)"}


class PostgresPlace(Place):
    is_database = True

    def __init__(self, request):
        self.database = request.getfixturevalue("postgres").target()
        self.url = self.database.url

    def table(self, name):
        return f"public.{name}"

    def put(self, name, columns, rows):
        listed = ", ".join(f"{column} {TYPES[kind]}" for column, kind in columns.items())
        key = next(iter(columns))
        self.database.run(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({listed}, PRIMARY KEY ({key}))")
        with self.database.connect() as session, session.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def rows(self, name):
        return [tuple(None if v is None else str(v) for v in row) for row in self.database.rows(f"TABLE {name}")]

    def state(self):
        return self.database.dump()


KINDS = {"postgresql": PostgresPlace}
