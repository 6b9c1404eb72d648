"""Creates shadow tables from the source's own statements."""

import re

from connections.stores.mapping import Mapped
from connections.stores.sql.definitions import NAME, unquoted
from connections.stores.sql.journal_writer import JournalWriter
from connections.stores.sql.mysql.session import MysqlSession

_FOREIGN_KEY = re.compile(rf"CONSTRAINT ({NAME}) (FOREIGN KEY .*? REFERENCES )({NAME})(\.?)(.*)")
_CHECK = re.compile(rf"CONSTRAINT ({NAME}) (CHECK .*)")
_INDEX = re.compile(rf"KEY (?:{NAME}) \(({NAME})")


class MysqlWriter(JournalWriter):
    _session: MysqlSession

    def _create(self, one: Mapped) -> None:
        """Plain indexes are built after the rows. Constraints get their names last, as the old table has them."""
        if not self._plan.is_whole:
            return super()._create(one)
        head, bracket, options = self._schema.tables[one.name].rpartition("\n) ENGINE=")
        lines = [line.strip() for line in head.partition(" (\n")[2].split(",\n")]
        shadow = self._table(one.name)
        final = self._session.table(one.name)
        counted = [line for line in lines if " AUTO_INCREMENT" in line]
        kept = []
        indexes = []
        references = []
        for number, line in enumerate(lines):
            temporary = f"{self._into[one.name]}_{self._token[:8]}_{number}"
            if key := _FOREIGN_KEY.fullmatch(line):
                _, start, parent, is_elsewhere, rest = key.groups()
                if not is_elsewhere and unquoted(parent) in self._mapped:
                    references.append(f"ADD CONSTRAINT {temporary} {start}{self._table(unquoted(parent))}{rest}")
                    self._finishing.append(f"ALTER TABLE {final} DROP FOREIGN KEY {temporary}, ADD {line}")
            elif not self._session.is_mariadb and (check := _CHECK.fullmatch(line)):
                kept.append(f"CONSTRAINT {temporary} {check[2]}")
                self._finishing.append(f"ALTER TABLE {final} DROP CHECK {temporary}, ADD {line}")
            elif (index := _INDEX.match(line)) and not any(column.startswith(index[1]) for column in counted):
                indexes.append(f"ADD {line}")
            else:
                kept.append(line)
        self._session.run(f"CREATE TABLE {shadow} ({', '.join(kept)}{bracket}{options}")
        if indexes:
            self._later_indexes.append((one.name, f"ALTER TABLE {shadow} {', '.join(indexes)}"))
        if references:
            self._later_references.append((one.name, f"ALTER TABLE {shadow} {', '.join(references)}"))
        return None
