"""Unedited drafts of the shapes that applications have. The people are invented."""

import base64
import hashlib
import json
import re
import zlib

import pytest

from rules.discovery.decision import Review

GIVEN = ["Margaret", "Dennis", "Priya", "Oliver", "Hannah", "Tomasz", "Alice"]
FAMILY = ["Zandermoss", "Holloway", "Mirthwicke", "Baker", "Askelundby", "Quillfeather"]
PEOPLE = [(n, GIVEN[n % 7], FAMILY[n % 6]) for n in range(1, 41)]
RARE = ["zandermoss", "mirthwicke", "askelundby", "quillfeather", "northmail"]


def login(n, given, family):
    return "alice" if n == 6 else f"{given}.{family}".lower() if n % 2 else f"{given[0]}{family}{n}".lower()


def random_hex(seed, length=40):
    return hashlib.sha256(str(seed).encode()).hexdigest()[:length]


def opaque_id(seed):
    return "$" + base64.urlsafe_b64encode(hashlib.sha256(str(seed).encode()).digest()).decode().rstrip("=")


def insert(table, rows):
    def literal(cell):
        return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"

    return f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows) + ";"


def drafted(world, server, script):
    source, target = server.database(script), server.target()
    advice = world.discover(source)
    assert advice.scan.problems == []
    job = world.job(source, target, {}, load="replace")
    world.apply(rulesets=[{"name": job.name, **advice.draft().as_written()}])
    world.succeed(job)
    stored = json.dumps(advice.scan.document).lower()
    assert not [word for word in RARE if word in stored or word in target.dump().lower()]
    return source, target, advice


def assert_same(source, target, *queries):
    for query in queries:
        assert source.rows(query), query
        assert target.rows(query) == source.rows(query), query


def test_a_persons_text_key_is_one_fake_everywhere(world, postgres):
    handles = {n: f"acct:{login(n, given, family)}/shop.example" for n, given, family in PEOPLE}
    source, target, _ = drafted(
        world,
        postgres,
        """CREATE TABLE account (id int PRIMARY KEY, username text UNIQUE);
        CREATE TABLE note (id int PRIMARY KEY, holder text, event_id text UNIQUE, content jsonb);
        CREATE TABLE page (id int PRIMARY KEY, namespace int, title text, UNIQUE (namespace, title));
        CREATE TABLE visit (id int PRIMARY KEY, who text, ip inet, UNIQUE (who, ip));"""
        + insert("account", [(0, "admin"), *((n, login(n, *name)) for n, *name in PEOPLE)])
        + insert(
            "note",
            [
                (n, handles[n], opaque_id(n), json.dumps({"after": [opaque_id(n - 1)], "readers": {handles[n]: 50}}))
                for n in handles
            ],
        )
        + insert("page", [(n, 2, f"{login(n, *name)}/Sandbox") for n, *name in PEOPLE])
        + insert("page", [(100 + n, 0, title) for n, title in enumerate(["Main_Page", "Price_list", "Returns"])])
        + insert(
            "visit",
            [(n, login(*PEOPLE[n % 9]), f"2001:db8::{n:x}:17" if n % 2 else f"198.18.7.{n}") for n in range(90)],
        ),
    )
    assert_same(
        source,
        target,
        "SELECT username FROM account WHERE id = 0",
        "SELECT a.id, n.id FROM account a JOIN note n ON holder = 'acct:' || username || '/shop.example' ORDER BY 1",
        "SELECT id FROM note WHERE content -> 'readers' ? holder ORDER BY 1",
        "SELECT a.id, b.id FROM note a JOIN note b ON a.content -> 'after' ? b.event_id ORDER BY 1",
        "SELECT a.id, p.id FROM account a JOIN page p ON title = username || '/Sandbox' ORDER BY 1",
        "SELECT title FROM page WHERE namespace = 0 ORDER BY 1",
        "SELECT a.id, v.id, family(ip) FROM account a JOIN visit v ON who = username ORDER BY 2",
    )
    assert "alice" not in target.column("SELECT username FROM account")
    assert "198.18.7." not in target.dump()


def test_text_in_binary_columns_is_masked_as_text(world, mariadb):
    people = [
        (n, f"{given} {family}", f"p{n}@northmail.org", random_hex(n, 32), f"198.18.7.{n}", "20240301120000")
        for n, given, family in PEOPLE
    ]
    texts = [
        (n, zlib.compress(f"Ask {name} about the lathe, or write to {email}.".encode(), wbits=-15))
        for n, name, email, *_ in people
    ]
    source, target, _ = drafted(
        world,
        mariadb,
        """CREATE TABLE member (id int PRIMARY KEY, real_name varbinary(255), email tinyblob,
            sendkey binary(32) NOT NULL, seen_from varbinary(40), touched binary(14),
            seed varbinary(16) NOT NULL DEFAULT '');
        CREATE TABLE revision (id int PRIMARY KEY, old_text mediumblob NOT NULL);
        CREATE TABLE preference (member int, property varbinary(255), value blob, PRIMARY KEY (member, property));"""
        + insert("member (id, real_name, email, sendkey, seen_from, touched)", people)
        + "UPDATE member SET seed = unhex(md5(id));"
        + "".join(f"INSERT INTO revision VALUES ({n}, x'{text.hex()}');" for n, text in texts)
        + insert(
            "preference",
            [row for n, *_ in PEOPLE for row in ((n, "skin", "vector"), (n, "phone", f"617-555-01{n:02}"))],
        ),
    )
    assert_same(source, target, "SELECT id, touched FROM member", "SELECT * FROM preference WHERE property = 'skin'")
    for column in ("real_name", "email", "sendkey", "seen_from", "seed"):
        assert not set(source.rows(f"SELECT id, {column} FROM member")) & set(
            target.rows(f"SELECT id, {column} FROM member")
        )
    assert not target.value("SELECT count(*) FROM preference WHERE value LIKE '617-555%'")
    for name, email, text in target.rows("SELECT real_name, email, old_text FROM member JOIN revision USING (id)"):
        assert zlib.decompress(text, -15) == b"Ask " + name + b" about the lathe, or write to " + email + b"."


def test_contacts_keep_their_form_and_reference_data_stays(world, postgres):
    months = "January February March April May June July August September October November December".split()  # noqa: SIM905
    contacts = [
        row
        for n, given, family in PEOPLE
        for row in (
            (3 * n, n, f"{given} at home", "phone", f"+44 113 496 0{n:03}"),
            (3 * n + 1, n, None, "email", f"{family}{n}@northmail.org"),
            (3 * n + 2, n, None, "website", f"https://{family.lower()}{n}.example/"),
        )
    ]
    source, target, advice = drafted(
        world,
        postgres,
        """CREATE TABLE party (id int PRIMARY KEY, first_name text, last_name text, born date, cc text,
            UNIQUE (first_name, last_name, born));
        CREATE TABLE contact (id int PRIMARY KEY, party int REFERENCES party, name text, type text, value text);
        CREATE TABLE month (id int PRIMARY KEY, name text, abbreviation text);
        CREATE TABLE area (id int PRIMARY KEY, type text, code text);
        CREATE TABLE product (id int PRIMARY KEY, code text, description text, snowflake_id bigint);
        CREATE TABLE remark (id int PRIMARY KEY, resource text, c1 text);
        CREATE TABLE party_search (party int, vector tsvector NOT NULL);"""
        + insert(
            "party",
            [
                (n, given, family, f"19{50 + n}-03-17", f"a{n}@northmail.org, b{n}@northmail.org")
                for n, given, family in PEOPLE
            ],
        )
        + insert("contact", contacts)
        + insert("area", [(n, ("city", "province")[n % 2], f"IT-{chr(65 + n)}A") for n in range(26)])
        + insert("month", [(n, name, name[:3]) for n, name in enumerate(months)])
        + insert(
            "product",
            [
                (n, 4111111111111111 + n, "A sturdy oak shelf for the hall or the study", 5500005555555559 + n)
                for n in range(30)
            ],
        )
        + insert(
            "remark",
            [
                (n, f"crm.party/{n}", f"p{n}@northmail.org" if n % 2 else "The parcel was left at the side door")
                for n, *_ in PEOPLE
            ],
        )
        + "INSERT INTO party_search SELECT id, to_tsvector('english', last_name) FROM party",
    )
    assert_same(
        source,
        target,
        "SELECT * FROM month ORDER BY 1",
        "SELECT * FROM area ORDER BY 1",
        "SELECT * FROM product ORDER BY 1",
        "SELECT id, resource FROM remark ORDER BY 1",
        "SELECT id, c1 FROM remark WHERE id % 2 = 0 ORDER BY 1",
        r"SELECT id, value ~ '^\+44 [0-9 ]+$', value ~ '^[^@ ]+@[^@ ]+$', value ~ '^https://' FROM contact ORDER BY 1",
        "SELECT id, cc ~ '^[^@, ]+@[^@, ]+, [^@, ]+@[^@, ]+$' FROM party ORDER BY 1",
        "SELECT count(*) FROM party_search",
    )
    assert not set(source.rows("SELECT id, born FROM party")) & set(target.rows("SELECT id, born FROM party"))
    assert "at home" not in json.dumps(advice.scan.document)


def test_secrets_go_whatever_they_are_called_and_sessions_are_emptied(world, postgres):
    settings = [
        ("site_address", "https://shop.example/"),
        ("mailer", 'a:2:{s:4:"host";s:12:"shop.example";s:4:"pass";s:14:"Quince-jelly-7";}'),
        ("plugins", "a:0:{}"),
        ("owner_photo", "portrait-17.png"),
        ("partner", random_hex("partner")),
    ]
    source, target, advice = drafted(
        world,
        postgres,
        """CREATE TABLE users (id int PRIMARY KEY, email text, hashed_password text, salt text);
        CREATE TABLE device (id int PRIMARY KEY, key text UNIQUE, cookie text, share_key char(6), picture bytea);
        CREATE TABLE setting (id int PRIMARY KEY, name text, value text NOT NULL);
        CREATE TABLE web_session (session_key text PRIMARY KEY, data text, expires timestamp);
        CREATE TABLE audit (id int PRIMARY KEY, session text REFERENCES web_session, action text);
        CREATE TABLE session (id int PRIMARY KEY, title text, room text);"""
        + insert("users", [(n, f"p{n}@northmail.org", random_hex(-n), random_hex(n, 32)) for n, *_ in PEOPLE])
        + insert(
            "device",
            [
                (n, random_hex(f"k{n}"), opaque_id(n), f"a{n % 9}x{n // 9}q7", "\\x89504e47" + random_hex(n, 64))
                for n, *_ in PEOPLE
            ],
        )
        + insert("setting", [(n, *pair) for n, pair in enumerate(settings)])
        + insert("web_session", [(random_hex(f"s{n}", 32), "e30=", "2030-01-01") for n, *_ in PEOPLE])
        + insert("audit", [(n, random_hex(f"s{n}", 32), "login") for n, *_ in PEOPLE])
        + insert("session", [(1, "Opening talk", "Main hall")]),
    )
    copy = target.dump()
    secrets = source.rows("SELECT key, cookie, share_key, encode(picture, 'hex') FROM device")
    secrets += [("Quince-jelly-7", "portrait-17", random_hex("partner"), random_hex("s1", 32))]
    assert not [secret for row in secrets for secret in row if secret in copy]
    assert_same(source, target, "SELECT * FROM setting WHERE id IN (0, 2) ORDER BY 1", "SELECT * FROM session")
    assert re.fullmatch(
        r'a:2:\{s:4:"host";s:12:"shop.example";s:4:"pass";s:14:".{14}";\}',
        target.value("SELECT value FROM setting WHERE id = 1"),
    )
    assert (advice.emptied, target.value("SELECT count(*) FROM audit")) == ({"public.web_session": "sessions"}, 40)
    [(hashed, salt)] = target.rows("SELECT hashed_password, salt FROM users WHERE id = 1")
    assert hashed == hashlib.sha1((salt + hashlib.sha1(b"masked-copy").hexdigest()).encode()).hexdigest()


def test_a_key_that_comes_later_is_masked(world, postgres):
    source, target = (
        postgres.database(
            "CREATE TABLE meta (id int, key text, value text); INSERT INTO meta VALUES (1, 'theme', 'dark')"
        ),
        postgres.target(),
    )
    draft = world.discover(source).draft().tables
    source.run("INSERT INTO meta VALUES (2, 'mother', 'Zandermoss')")
    world.mask(source, target, draft)
    [theme, mother] = target.column("SELECT value FROM meta ORDER BY id")
    assert (theme, mother == "Zandermoss") == ("dark", False)


def test_a_column_with_no_values_is_judged_by_its_name_and_type(world, postgres):
    source = postgres.database("""CREATE TABLE customer (id int PRIMARY KEY, status text, last_name text, api_key text,
        description text, extras jsonb, mystery text, total numeric)""")
    rules = world.discover(source).draft().tables["public.customer"]
    techniques = {name: rule if isinstance(rule, str) else rule["technique"] for name, rule in rules.items()}
    assert techniques == {
        "id": "keep",
        "status": "keep",
        "last_name": "last_name",
        "api_key": "token",
        "description": "redact",
        "extras": "redact",
        "mystery": "scramble",
        "total": "keep",
    }


def test_what_cannot_be_explained_is_masked_and_put_first(world):
    words = [f"Vx{one}{two}qu" for one in "bcdfgh" for two in "aeiou"]
    source = world.folder({"x.csv": "c1,c2\n" + "".join(f"{word},open\n" for word in words)})
    first, second = world.discover(source).findings.values()
    assert (first.suggestion, first.review) == ("scramble", Review.UNEXPLAINED)
    assert (second.suggestion, second.reason) == ("keep", "It has few distinct values.")


@pytest.mark.parametrize(
    "check", ["registered >= born", "born <= DATE '2019-12-31' AND born >= DATE '2019-12-01'", "phone LIKE '617%'"]
)
def test_the_rehearsal_keeps_a_draft_within_the_tables_checks(world, postgres, check):
    source, target, _ = drafted(
        world,
        postgres,
        f"""CREATE TABLE patient (id int PRIMARY KEY, born date NOT NULL, registered date, phone text, CHECK ({check}));
        INSERT INTO patient SELECT n, DATE '2019-12-01' + n, DATE '2019-12-01' + n, '617-555-01' || 10 + n
        FROM generate_series(1, 30) n""",
    )
    for column in ("born", "phone"):
        query = f"SELECT id, {column} FROM patient"
        assert not set(source.rows(query)) & set(target.rows(query))


def test_a_birth_date_agrees_with_its_history(world, postgres):
    _, target, _ = drafted(
        world,
        postgres,
        """CREATE TABLE person (id int PRIMARY KEY, dob date);
        INSERT INTO person SELECT n, DATE '1970-01-01' + 211 * n FROM generate_series(1, 40) n;
        CREATE TABLE history AS SELECT id + 500 AS version, id AS person_id, dob AS old_value,
            jsonb_build_object('birth_date', dob) AS state FROM person""",
    )
    agreeing = "old_value = dob AND (state ->> 'birth_date')::date = dob AND dob <> DATE '1970-01-01' + 211 * id"
    assert target.value(f"SELECT count(*) FROM person JOIN history ON id = person_id WHERE {agreeing}") == 40


def test_a_leak_beyond_the_sample_does_not_stop_the_draft(world, postgres):
    _, target, _ = drafted(
        world,
        postgres,
        """CREATE TABLE person (id int PRIMARY KEY, last_name text); INSERT INTO person VALUES (1, 'Zandermoss');
        CREATE TABLE file AS SELECT n AS id,
            CASE n WHEN 17777 THEN 'zandermoss' ELSE 'report' END || '-' || n || '.pdf' AS name
        FROM generate_series(1, 30000) n""",
    )
    assert target.value("SELECT count(*) FROM file WHERE name = 'report-' || id || '.pdf'") == 29_999


def test_among_tables_that_are_alike_only_those_with_a_fault_are_tightened(world, postgres):
    script = "".join(
        f"CREATE TABLE branch{number} (id int PRIMARY KEY, first_name text, phone text, total bigint, settings jsonb);"
        + insert(
            f"branch{number}",
            [(n, given, f"(617) 555-{2000 + 7 * n}", 10**10 + n, '{"theme": "dark"}') for n, given, _ in PEOPLE],
        )
        for number in range(12)
    )
    too_deep = b"wrapped again and again"
    for _ in range(14):
        too_deep = base64.b64encode(too_deep)
    script += f"""
        UPDATE branch3 SET total = 6175552000 + 7 * id WHERE id < 20;
        UPDATE branch7 SET settings = jsonb_build_object('theme', 'hannah') WHERE id = 4;
        UPDATE branch9 SET settings = jsonb_build_object('theme', '{too_deep.decode()}') WHERE id = 1"""
    advice = world.discover(postgres.database(script))
    others = {place: found for place, found in advice.findings.items() if place.column in ("total", "settings")}
    masked = {str(place): found.reason for place, found in others.items() if found.suggestion != "keep"}
    assert masked == {
        "public.branch3.total": "In the rehearsal, it still held phone numbers that are masked elsewhere.",
        "public.branch7.settings": "In the rehearsal, it still held names that are masked elsewhere.",
        "public.branch9.settings": "Nothing explains it: it holds bytes that cannot be read.",
    }
