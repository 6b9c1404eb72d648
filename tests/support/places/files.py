import csv
import io

from tests.support.places import Place


class CsvPlace(Place):
    has_nulls = False

    def __init__(self, request):
        self.folder = request.getfixturevalue("world").folder()
        self.url = self.folder.url

    def table(self, name):
        return f"{name}.csv"

    def put(self, name, columns, rows):
        csv.writer(text := io.StringIO()).writerows([columns, *rows])
        self.folder.write(self.table(name), text.getvalue())

    def rows(self, name):
        return [tuple(row.values()) for row in self.folder.rows(self.table(name))]

    def state(self):
        return self.folder.contents()


KINDS = {"csv": CsvPlace}
