"""How fast a stream works off a backlog, and how far it lags at 1,000 changes a second."""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.workload import RULES, SCHEMA
from tests.support.installation import Installation
from tests.support.servers import Postgres, wait_for

CUSTOMERS, IN_ONE, SECONDS = 200_000, 10, 20
BACKLOG = f"""DO $$BEGIN FOR low IN 1..{CUSTOMERS} BY {IN_ONE} LOOP
    UPDATE customer SET street = 'New ' || street WHERE id BETWEEN low AND low + {IN_ONE - 1};
    INSERT INTO purchase SELECT id + 10000000, customer, placed, total, status, receipt FROM purchase
        WHERE id BETWEEN low AND low + {IN_ONE - 1};
    DELETE FROM purchase WHERE id BETWEEN low AND low + {IN_ONE - 1};
    COMMIT;
END LOOP; END$$"""


def main():
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres("shared_buffers=1GB")))
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        site.add_users("engineer", "officer").start()
        source, target = postgres.database(SCHEMA.format(customers=CUSTOMERS)), postgres.database()
        source.run("CREATE PUBLICATION maskgov FOR ALL TABLES; ANALYZE")
        run = site.approve(site.request("live", source.url, target.url, RULES, follow={}))
        wait_for(lambda: site.look_at(run)["stage"] == "Following changes")

        site.call("engineer", "POST", f"runs/{run['id']}/pause/", {})
        wait_for(lambda: site.look_at(run)["stage"] == "Paused")
        source.run(BACKLOG)
        began = time.monotonic()
        site.call("engineer", "POST", f"runs/{run['id']}/resume/", {})
        wait_for(lambda: time.sleep(0.2) or sum(site.look_at(run)["stream"]["counts"].values()) == 3 * CUSTOMERS, 600)
        print(f"From a backlog: {3 * CUSTOMERS / (time.monotonic() - began):,.0f} changes a second")

        lags, began = [], time.monotonic()
        with source.connect() as writer, target.connect() as reader:
            reader.execute("CREATE INDEX ON customer (joined)")
            for number in range(SECONDS * 1000 // IN_ONE):
                time.sleep(max(began + number * IN_ONE / 1000 - time.monotonic(), 0))
                among = f"id BETWEEN {number * IN_ONE + 1} AND {(number + 1) * IN_ONE}"
                writer.execute(f"UPDATE customer SET joined = now() WHERE {among}")
                if number >= 200 and number % 10 == 0:
                    query = "SELECT extract(epoch FROM now() - max(joined))::float FROM customer"
                    lags.append(reader.execute(query).fetchone()[0])
        print(f"At 1,000 a second, the lag is {statistics.median(lags):.2f} s, and at most {max(lags):.2f} s")


if __name__ == "__main__":
    main()
