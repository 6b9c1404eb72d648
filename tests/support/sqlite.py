"""An SQLite file in a folder of its own."""

import sqlite3
from contextlib import closing


class SqliteFile:
    def __init__(self, world, script=""):
        self.folder = world.folder()
        self.path = self.folder.path / "data.db"
        self.url = f"sqlite:///{self.path}"
        if script:
            self.run(script)

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None))

    def run(self, script):
        with self.connect() as session:
            session.executescript(script)

    def rows(self, query):
        with self.connect() as session:
            return session.execute(query).fetchall()

    def column(self, query):
        return [row[0] for row in self.rows(query)]
