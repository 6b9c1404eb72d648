"""`init --subset` drafts a subset that runs as it is, and that leaves an application usable."""

import sqlite3
from contextlib import closing

import pytest
from django.core.management import CommandError, call_command

from governance.documents import read_document
from maskgov.policy import apply_policy
from runs.models import Job
from runs.recipients.offers import latest_offer


def numbers(last):
    return f"(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {last}) SELECT n FROM s)"


USERS = f"""
CREATE TABLE users (id integer PRIMARY KEY, email text, password text, is_superuser integer NOT NULL, type text,
    referrer_id integer REFERENCES users);
INSERT INTO users SELECT n, 'ida.quill' || n || '@northmail.org', 'pbkdf2_sha256$9$s' || n || '$aGFzaA==', n = 77,
    CASE n WHEN 5 THEN 'Anonymous' ELSE 'Regular' END, nullif(n - 1, 0) FROM {numbers(200)};
"""
SHOP = f"""{USERS}
CREATE TABLE roles (id integer PRIMARY KEY, level integer);
INSERT INTO roles VALUES (1, 1), (2, 9);
CREATE TABLE user_roles (user_id integer NOT NULL REFERENCES users, role_id integer NOT NULL REFERENCES roles);
INSERT INTO user_roles SELECT id, 1 + is_superuser FROM users;
CREATE TABLE settings (id integer PRIMARY KEY, amount integer, updated_by integer REFERENCES users);
INSERT INTO settings SELECT n, n, n FROM {numbers(100)};
CREATE TABLE pages (id integer PRIMARY KEY, author_id integer NOT NULL REFERENCES users, revision_id integer);
INSERT INTO pages SELECT n, 77, n FROM {numbers(30)};
CREATE TABLE products (id integer PRIMARY KEY, price integer, created_by integer NOT NULL REFERENCES users);
INSERT INTO products SELECT n, n, 150 FROM {numbers(40)};
CREATE TABLE product_images (product_id integer NOT NULL REFERENCES products, width integer);
INSERT INTO product_images SELECT id, 640 FROM products;
CREATE TABLE orders (id integer PRIMARY KEY, user_id integer NOT NULL REFERENCES users,
    seller_id integer REFERENCES users);
INSERT INTO orders SELECT n, 1 + n % 200, 1 + (n * 7 + n / 200) % 200 FROM {numbers(600)};
CREATE TABLE order_lines (order_id integer NOT NULL REFERENCES orders, product_id integer NOT NULL REFERENCES products);
INSERT INTO order_lines SELECT id, 1 + id % 40 FROM orders;
CREATE TABLE comments (id integer PRIMARY KEY, page_id integer NOT NULL REFERENCES pages,
    created_by integer REFERENCES users);
INSERT INTO comments SELECT n, 1 + n % 30, n FROM {numbers(200)};
"""


class Drafted:
    def __init__(self, world, schema, *options):
        self._world = world
        self._copy = world.files / "copy.db"
        source = world.files / "source.db"
        with closing(sqlite3.connect(source)) as database:
            database.executescript(schema)
        self.path = world.files / "policy.yaml"
        call_command("init", f"sqlite:///{source}", f"sqlite:///{self._copy}", *options, name="app", out=self.path)
        self.text = self.path.read_text()
        self.top = " ".join(self.text.partition("connections:")[0].replace("#", " ").split())
        self.subset = read_document(self.text.encode())["jobs"][0]["subset"]

    def run(self):
        apply_policy(actor=self._world.engineer, content=self.path.read_bytes())
        self._world.succeed(Job.objects.get())
        assert self.column("PRAGMA foreign_key_check") == []

    def column(self, query):
        with closing(sqlite3.connect(self._copy)) as database:
            return [row[0] for row in database.execute(query)]

    def counts(self, *tables):
        return [self.column(f"SELECT count(*) FROM {table}")[0] for table in tables]


@pytest.mark.parametrize("options", [[], ["--mask-keys"]])
def test_shared_tables_stay_whole_and_records_come_only_with_their_people(world, options):
    drafted = Drafted(world, SHOP, "--subset", "10", *options)
    drafted.run()

    assert drafted.counts("settings", "pages", "products", "product_images", "roles") == [100, 30, 40, 40, 2]
    assert drafted.counts("orders", "order_lines", "comments") == [30, 30, 10]
    # Besides the sample, there are three special accounts and the maker of every product.
    assert drafted.counts("users", "user_roles") == [14, 13]
    assert drafted.column("SELECT role_id FROM user_roles JOIN users ON id = user_id WHERE is_superuser") == [2]
    assert drafted.counts("users WHERE type = 'Anonymous'") == [1]
    assert set(drafted.subset["cut"]) == {"orders.seller_id", "settings.updated_by", "users.referrer_id"}
    assert drafted.subset["start"]["users"] == {"where": '"id" NOT IN (1, 5, 77, 150)', "rows": "10"}


def test_each_entry_has_its_reason_and_the_top_says_what_to_review(world, capsys):
    drafted = Drafted(world, SHOP, "--subset", "2.5%")

    assert drafted.subset["start"]["users"]["percent"] == "2.5"
    lines = drafted.text.partition("subset:\n")[2].partition("rulesets:")[0].splitlines()
    entries = [number for number, line in enumerate(lines) if line.startswith(" " * 8) and line.strip()[0] != "#"]
    assert len(entries) == sum(map(len, drafted.subset.values()))
    assert all("  # " in lines[number] or lines[number - 1].strip().startswith("#") for number in entries)
    assert "It takes 2.5% of the rows of users" in drafted.top
    assert '"id" IN (1, 5, 77) are always copied' in drafted.top
    assert "It takes 2.5% of the rows of users" in capsys.readouterr().out


def test_products_are_not_whole_where_everyone_sells_one(world):
    market = f"""{USERS}
    CREATE TABLE products (id integer PRIMARY KEY, seller_id integer NOT NULL REFERENCES users);
    INSERT INTO products SELECT id, id FROM users;
    CREATE TABLE product_images (product_id integer NOT NULL REFERENCES products, width integer);
    INSERT INTO product_images SELECT id, 640 FROM products;
    """
    drafted = Drafted(world, market, "--subset", "10")
    drafted.run()

    assert drafted.counts("users", "products", "product_images") == [13, 10, 10]
    assert "So products is not whole" in drafted.top


def test_a_page_keeps_its_revisions_and_their_parts(world):
    wiki = f"""{USERS}
    CREATE TABLE pages (id integer PRIMARY KEY, live_revision_id integer REFERENCES revisions);
    CREATE TABLE revisions (id integer PRIMARY KEY, user_id integer REFERENCES users);
    CREATE TABLE revision_texts (revision_id integer NOT NULL REFERENCES revisions, size integer);
    INSERT INTO revisions SELECT id, id FROM users;
    INSERT INTO revision_texts SELECT id, 9 FROM revisions;
    INSERT INTO pages SELECT id, id FROM revisions;
    """
    drafted = Drafted(world, wiki, "--subset", "10")
    drafted.run()

    assert drafted.counts("users", "pages JOIN revision_texts ON revision_id = live_revision_id") == [13, 200]


def test_a_few_staff_are_whole_beside_many_customers(world):
    crm = f"""{USERS}
    DELETE FROM users WHERE id > 8;
    CREATE TABLE email_addresses (user_id integer NOT NULL REFERENCES users, email text);
    INSERT INTO email_addresses SELECT id, email FROM users;
    CREATE TABLE customers (id integer PRIMARY KEY, email text, user_id integer NOT NULL REFERENCES users);
    INSERT INTO customers SELECT n, 'tom.reed' || n || '@southmail.org', 1 + n % 8 FROM {numbers(300)};
    CREATE TABLE invoices (id integer PRIMARY KEY, customer_id integer REFERENCES customers, total integer);
    INSERT INTO invoices SELECT id, id, 5 FROM customers;
    """
    drafted = Drafted(world, crm, "--subset", "6")
    drafted.run()

    assert drafted.counts("users", "email_addresses", "customers", "invoices") == [8, 8, 6, 6]


def test_rows_that_name_a_login_come_with_it_and_no_login_is_written(world):
    chat = f"""
    CREATE TABLE users (username text PRIMARY KEY, password text, admin integer);
    INSERT INTO users SELECT 'quillfox' || n, 'pbkdf2_sha256$9$s' || n || '$aGFzaA==', n = 9 FROM {numbers(60)};
    CREATE TABLE messages (id integer PRIMARY KEY, sent_from text, size integer);
    INSERT INTO messages SELECT rowid, username, 4 FROM users WHERE NOT admin;
    """
    drafted = Drafted(world, chat, "--subset", "5")
    drafted.run()

    assert "quillfox" not in drafted.text
    assert drafted.counts("users WHERE admin") == [1]
    (people,) = drafted.counts("users WHERE NOT admin")
    assert people in (4, 5)
    assert drafted.counts("messages", "messages JOIN users ON username = sent_from") == [people, people]


def test_a_reference_that_a_check_reads_is_not_cut(world, postgres, tmp_path):
    source = postgres.database("""
    CREATE TABLE customer (id int PRIMARY KEY, email text);
    INSERT INTO customer SELECT n, 'ida.quill' || n || '@northmail.org' FROM generate_series(1, 50) n;
    CREATE TABLE page (id int PRIMARY KEY, is_locked bool, locked_by int REFERENCES customer,
        updated_by int REFERENCES customer, CHECK (is_locked = (locked_by IS NOT NULL)));
    INSERT INTO page SELECT n, true, n, 20 + n FROM generate_series(1, 8) n;
    """)
    path = tmp_path / "policy.yaml"
    call_command("init", source.url, postgres.target().url, "--subset", "2", name="app", out=path)

    assert read_document(path.read_bytes())["jobs"][0]["subset"]["cut"] == ["public.page.updated_by"]
    apply_policy(actor=world.engineer, content=path.read_bytes())
    world.succeed(Job.objects.get())


def test_ids_inside_cells_are_named_at_the_top(world):
    notes = f"""{USERS}
    CREATE TABLE notes (id integer PRIMARY KEY, resource text);
    INSERT INTO notes SELECT id, 'crm.User/' || id FROM users;
    """

    assert "cannot follow the ids inside notes.resource" in Drafted(world, notes, "--subset", "5").top


def test_files_are_joined_by_the_references_that_discovery_found(world, tmp_path):
    people = "".join(f"{n},ida.quill{n}@northmail.org\n" for n in range(101, 141))
    orders = "".join(f"{n},{101 + n % 40}\n" for n in range(1, 81))
    source = world.folder({"customers.csv": f"id,email\n{people}", "orders.csv": f"id,customer_id\n{orders}"})
    target = world.folder()
    path = tmp_path / "policy.yaml"
    call_command("init", source.url, target.url, "--subset", "4", name="app", out=path)
    apply_policy(actor=world.engineer, content=path.read_bytes())
    world.succeed(Job.objects.get())

    assert [len(target.rows(name)) for name in ("customers.csv", "orders.csv")] == [4, 8]


SENSORS = f"""
CREATE TABLE sensor (id integer PRIMARY KEY, height integer);
INSERT INTO sensor SELECT n, n FROM {numbers(20)};
CREATE TABLE reading (sensor_id integer NOT NULL REFERENCES sensor, celsius integer);
INSERT INTO reading SELECT 1 + n % 20, 18 FROM {numbers(100)};
"""


def test_a_source_without_people_can_start_from_a_named_table(world):
    drafted = Drafted(world, SENSORS, "--subset", "3", "--subset-from", "sensor")
    drafted.run()

    assert drafted.counts("sensor", "reading") == [3, 15]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--subset", "1%"], "No table of people was found.*--subset-from TABLE"),
        (["--subset", "1%", "--subset-from", "sensors"], "names sensors, which is no table"),
        (["--subset-from", "sensor"], "needs a size"),
        *((["--subset", size], "as in 1%, or a number") for size in ("0", "101%", "0.5", "some", "")),
    ],
)
def test_what_cannot_be_drafted_is_refused_and_writes_no_file(world, options, message):
    with pytest.raises(CommandError, match=message):
        Drafted(world, SENSORS, *options)

    assert not (world.files / "policy.yaml").exists()


def test_a_recipient_is_named_in_the_draft_and_in_the_next_commands(world, capsys):
    drafted = Drafted(world, USERS, "--subset", "10", "--recipient", "developer")
    said = capsys.readouterr().out
    developer = world.user("developer", "recipient")
    drafted.run()

    assert "adduser developer --role recipient --token" in said
    assert "pull app DATABASE_URL --url http://127.0.0.1:8000" in said
    assert latest_offer(developer, Job.objects.get()).copy.due_at
