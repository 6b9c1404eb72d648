"""Creates shadow tables from the source's own statements."""

import re

from connections.stores.mapping import Mapped
from connections.stores.sql.definitions import NAME
from connections.stores.sql.journal_writer import JournalWriter
from connections.stores.sql.mysql.schema import FOREIGN_KEY, TableStatement, parent_in
from connections.stores.sql.mysql.session import MysqlSession

_CHECK = re.compile(rf"CONSTRAINT ({NAME}) (CHECK .*)")
_INDEX = re.compile(rf"KEY (?:{NAME}) \(({NAME})")


class MysqlWriter(JournalWriter):
    _session: MysqlSession

    def _create(self, one: Mapped) -> None:
        """Plain indexes are built after the rows. Constraints get their names last, as the old table has them."""
        if not self._plan.is_whole:
            return super()._create(one)
        statement = TableStatement.of(self._schema.tables[one.name])
        lines = statement.clauses
        shadow = self._table(one.name)
        final = self._session.table(one.name)
        counted = [line for line in lines if " AUTO_INCREMENT" in line]
        kept = []
        indexes = []
        references = []
        for number, line in enumerate(lines):
            temporary = f"{self._into[one.name]}_{self._token[:8]}_{number}"
            if key := FOREIGN_KEY.fullmatch(line):
                if (parent := parent_in(line)) in self._mapped:
                    references.append(f"ADD CONSTRAINT {temporary} {key['start']}{self._table(parent)}{key['rest']}")
                    self._finishing.append(f"ALTER TABLE {final} DROP FOREIGN KEY {temporary}, ADD {line}")
            elif not self._session.is_mariadb and (check := _CHECK.fullmatch(line)):
                kept.append(f"CONSTRAINT {temporary} {check[2]}")
                self._finishing.append(f"ALTER TABLE {final} DROP CHECK {temporary}, ADD {line}")
            elif (index := _INDEX.match(line)) and not any(column.startswith(index[1]) for column in counted):
                indexes.append(f"ADD {line}")
            else:
                kept.append(line)
        self._session.run(statement.creating(shadow, kept))
        if indexes:
            self._later_indexes.append((one.name, f"ALTER TABLE {shadow} {', '.join(indexes)}"))
        if references:
            self._later_references.append((one.name, f"ALTER TABLE {shadow} {', '.join(references)}"))
        return None
