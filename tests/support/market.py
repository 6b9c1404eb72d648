"""A small marketplace in SQLite, for the pages and estimates of subsets."""

from tests.support.sqlite import SqliteFile
from tests.support.world import kept

_SCRIPT = """
CREATE TABLE country (code text PRIMARY KEY NOT NULL);
CREATE TABLE customer (id integer PRIMARY KEY NOT NULL, email text, country text NOT NULL REFERENCES country,
    referrer_id integer REFERENCES customer, erased integer NOT NULL);
CREATE TABLE product (id integer PRIMARY KEY NOT NULL);
CREATE TABLE translation (id integer PRIMARY KEY NOT NULL, product_id integer NOT NULL REFERENCES product);
CREATE TABLE orders (id integer PRIMARY KEY NOT NULL, buyer_id integer NOT NULL REFERENCES customer,
    seller_id integer REFERENCES customer, product_id integer NOT NULL REFERENCES product);
CREATE TABLE line (id integer PRIMARY KEY NOT NULL, order_id integer NOT NULL REFERENCES orders);
CREATE TABLE session (token text);
INSERT INTO country VALUES ('NL'), ('BE');
INSERT INTO session VALUES ('t');
CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000) SELECT i FROM n;
INSERT INTO customer SELECT i, 'person' || i || '@northmail.org', 'NL', nullif(i - 1, 0) * nullif(i % 10 = 0, 0), i <= 3
    FROM n WHERE i <= 1000;
INSERT INTO product SELECT i FROM n WHERE i <= 500;
INSERT INTO translation SELECT i, (i + 1) / 2 FROM n WHERE i <= 1000;
INSERT INTO orders SELECT i, (i + 3) / 4, 1000 - i % 900, 1 + i % 500 FROM n;
INSERT INTO line SELECT i, i FROM n;
"""
RULES = {
    "country": kept("code"),
    "customer": kept("id", "referrer_id", "country", "erased", email="email"),
    "product": kept("id"),
    "translation": kept("id", "product_id"),
    "orders": kept("id", "buyer_id", "seller_id", "product_id"),
    "line": kept("id", "order_id"),
    "session": "empty",
}
TENTH = {
    "start": {"customer": {"percent": 10}},
    "cut": ["customer.referrer_id", "orders.seller_id"],
    "needed": ["product", "translation"],
}


def market_job(world, subset, **options):
    options = {"load": "replace", **options}
    return world.job(SqliteFile(world, _SCRIPT), SqliteFile(world), RULES, subset=subset, **options)
