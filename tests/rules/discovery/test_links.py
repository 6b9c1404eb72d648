"""The references that discovery proposes."""

from collections import Counter

import pytest

from connections.catalogue import selection
from connections.stores.access import AccessPolicy
from connections.stores.sql.postgres.store import PostgresStore
from rules.discovery.links import ReferenceFinder
from rules.discovery.sampling import Sampler

APPLICATION = r"""
CREATE TABLE app_users (id int PRIMARY KEY, login text UNIQUE, name text, manager_id int);
INSERT INTO app_users SELECT n, 'j.doe' || n, 'x', nullif(n / 10, 0) FROM generate_series(1, 40) n;
CREATE TABLE app_versions (id int PRIMARY KEY);
INSERT INTO app_versions SELECT generate_series(1, 9);
CREATE TABLE app_lookups (id int PRIMARY KEY, type text);
INSERT INTO app_lookups VALUES (1, 'PagePriority'), (2, 'PagePriority'), (3, 'Colour');
CREATE TABLE app_page (page_id int PRIMARY KEY, page_parent int, page_author int, version int, sort_order int,
                       priority_id int, created_by text, external_id int);
INSERT INTO app_page SELECT n, n / 5, n % 40 + 1, n % 3 + 1, n, n % 2 + 1, 'j.doe' || n % 9 + 1, n * 1000
  FROM generate_series(1, 60) n;
CREATE TABLE app_revision (rev_id int PRIMARY KEY, rev_page int, rev_parent_id int, rev_len int);
INSERT INTO app_revision SELECT n, n % 60 + 1, n - 1, n FROM generate_series(1, 30) n;
CREATE TABLE app_users_history (history_id int PRIMARY KEY, id int, name text, changed date);
INSERT INTO app_users_history SELECT n, n % 45 + 1, 'x' FROM generate_series(1, 90) n;
CREATE TABLE app_page_users (id int PRIMARY KEY, user_id int);
INSERT INTO app_page_users SELECT n, n FROM generate_series(1, 40) n;
CREATE TABLE app_tokens (id int PRIMARY KEY, user_id int, device_id int);

CREATE TABLE app_watchers (watched_type text, watched_id int);
INSERT INTO app_watchers SELECT unnest(ARRAY['App\Models\Page', 'Principal', 'Gone']), n FROM generate_series(1, 8) n;
CREATE TABLE app_content_type (id int PRIMARY KEY, app_label text, model text);
INSERT INTO app_content_type VALUES (7, 'app', 'user'), (8, 'app', 'revision');
CREATE TABLE app_log (content_type_id int REFERENCES app_content_type, object_id text);
INSERT INTO app_log SELECT 7 + n % 2, n FROM generate_series(1, 20) n;
CREATE TABLE app_meta ("key" text, value text);
INSERT INTO app_meta SELECT unnest(ARRAY['visits', 'version', 'zxyrbel_user_id']), n % 9 + 1
  FROM generate_series(1, 2000) n;
INSERT INTO app_meta VALUES ('_customer_user', '31'), ('assigned_to_id', '5'), ('assigned_to_id', '0');
CREATE TABLE app_tags (origin text);
INSERT INTO app_tags SELECT unnest(ARRAY['app.user,', 'app.page/', 'zxyrbel.user,']) || n FROM generate_series(1, 9) n;
"""


@pytest.fixture(scope="module")
def settled(postgres):
    links = ReferenceFinder()
    reads = Counter()
    with PostgresStore(postgres.database(APPLICATION).url, "", AccessPolicy()).read(selection([])) as reader:
        for table in reader.catalogue.tables:
            sampler = Sampler(reader, table)
            sampler.read(lambda: None)
            links.note(sampler.finish())
        read = reader.read

        def counted(scan):
            reads[scan.table.name, *(column.name for column in scan.columns)] += 1
            return read(scan)

        reader.read = counted
        references = links.find_references(reader, lambda: None)
    return links, references, reads


def test_references_are_found_by_names_and_values_and_no_others(settled):
    said = {f"{found.child_in_words} -> {found.target_in_words}".replace("public.app_", "") for found in settled[1]}
    assert said == {
        "users.manager_id -> users.id",
        "page.page_parent -> page.page_id",
        "page.page_author -> users.id",
        "page.priority_id -> lookups.id",
        "page.created_by -> users.login",
        "revision.rev_page -> page.page_id",
        "revision.rev_parent_id -> revision.rev_id",
        "users_history.id -> users.id",
        "page_users.user_id -> users.id",
        "tokens.user_id -> users.id",
        r"watchers.watched_id -> page.page_id when watched_type = 'App\Models\Page'",
        "watchers.watched_id -> users.id when watched_type = 'Principal'",
        "log.object_id -> users.id when content_type_id = 7",
        "log.object_id -> revision.rev_id when content_type_id = 8",
        "meta.value -> users.id when key IN ('_customer_user', 'assigned_to_id')",
    }


def test_cells_that_name_a_type_and_an_id_are_told_apart_by_prefix(settled):
    assert settled[0].typed_references() == {
        ("public.app_tags", "origin"): {
            "app.user,": ("public.app_users", "id"),
            "app.page/": ("public.app_page", "page_id"),
        }
    }


def test_no_key_is_read_twice(settled):
    assert set(settled[2].values()) == {1}
