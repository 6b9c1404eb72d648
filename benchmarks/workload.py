"""A shop with ten masked columns, of any size."""

SCHEMA = """
CREATE TABLE customer AS
SELECT n AS id, 'Given' || n % 4000 AS given, 'Family' || n % 30000 AS family,
    left(md5(n::text), 10) || n || '@post' || n % 40 || '.test' AS email,
    ('(' || 210 + n % 600 || ') ' || 300 + n % 601 || '-' || 1000 + n % 8999)::varchar(20) AS phone,
    (101 + n % 499 || '-' || 11 + n % 83 || '-' || 1000 + n % 8969)::char(11) AS ssn,
    date '1945-01-01' + (n % 21000)::int AS born, n % 700 || ' Old Mill' || n % 9000 || ' Road' AS street,
    'US'::char(2) AS country, timestamptz '2019-01-01' + n * interval '1 minute' AS joined
FROM generate_series(1::bigint, {customers}) n;
CREATE TABLE purchase AS
SELECT n AS id, 1 + n * 104729 % {customers} AS customer, timestamptz '2022-01-01' + n * interval '7 s' AS placed,
    (n % 50000 / 100.0)::numeric(10, 2) AS total, (ARRAY['open', 'paid', 'sent'])[1 + n % 3] AS status,
    md5('p' || n)::uuid AS receipt
FROM generate_series(1::bigint, 2 * {customers}) n;
ALTER TABLE customer ADD PRIMARY KEY (id), ADD UNIQUE (email);
ALTER TABLE purchase ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer) REFERENCES customer;
CREATE INDEX ON purchase (customer)
"""

RULES = {
    "public.customer": {
        "id": "key",
        "given": "first_name",
        "family": "last_name",
        "email": "email",
        "phone": "phone",
        "ssn": "ssn",
        "born": "date_shift",
        "street": "street_address",
        "country": "keep",
        "joined": "keep",
    },
    "public.purchase": {"id": "key", "placed": "keep", "total": "keep", "status": "keep", "receipt": "keep"},
}
