"""Words why a server cannot be reached."""

import re

from connections.stores.address import ServerAddress
from connections.stores.sql.errors import Obstacle
from governance.errors import Passing, Refusal


class Server(ServerAddress):
    def refusal(self, error: Exception, obstacles: dict[str, Obstacle]) -> Refusal:
        """The obstacle of the first pattern that the driver's words match."""
        matching = (obstacle for pattern, obstacle in obstacles.items() if re.search(pattern, str(error)))
        found = next(matching, Obstacle.UNREACHABLE)
        said = found.value.format(location=self.location, user=self.user, database=self.database)
        return Refusal(Passing(said) if found in (Obstacle.CROWDED, Obstacle.UNREACHABLE) else said)
