"""Whatever a parser is given, it understands it or refuses it. Samples are cut, doubled and salted with odd marks."""

import json
from contextlib import suppress

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from django.test import Client
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error

from connections.catalogue import selection
from connections.stores import store_for
from connections.stores.access import AccessPolicy
from connections.stores.loading import statements_of
from connections.stores.reading import TableScan
from governance.documents import read_document
from governance.errors import Refusal
from governance.secrets.vault import VaultSecret
from governance.signin.tokens import issue_token
from masking.expressions import parse
from rules.importers.cloud_dlp import import_template
from rules.importers.delphix import read_inventory
from rules.importers.draft import Draft
from rules.importers.goldengate import read_parameters
from runs.scheduling.informatica import read_parameter_file

MARKS = [*"\"'\\,;:()[]{}@$%&*?#=-\r\n\t\0 ", "\ufeff", "é", "🙂", "9" * 30, "null", "-1", "1e999", "''", "/*", "--"]
QUICK = settings(max_examples=100, suppress_health_check=list(HealthCheck))


@st.composite
def damaged(draw, sample):
    text = sample
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        stop = min(start + draw(st.integers(0, 12)), len(text))
        text = text[:start] + draw(st.sampled_from(["", text[start:stop] * 2, *MARKS])) + text[stop:]
    return text


def read_expression(text):
    with suppress(ValueError):  # which a rule's validation words
        parse(text)


def read_address(text):
    store = store_for(text)
    store.describe(store.parse(text, AccessPolicy(bucket_roots=["s3://bucket"])).url)


GOLDENGATE = """MAP hr.card, TARGET qa.card, SQLEXEC (ID m, QUERY 'select substr(:p, -4) tail from dual',
    PARAMS (p = pan)),
COLMAP (USEDEFAULTS, pan = @GETVAL (m.tail), n = @IF (@VALONEOF (kind, 'A'), @STRCAT ('X', @STREXT (n, 8, 11)),
    @COLSTAT (NULL)));"""
INVENTORY = (
    "Table Name,Column Name,Type,Domain,Algorithm,Is Masked\nperson,email,PK,EMAIL,EMAIL SL,true\nperson,n,-,,,false\n"
)
PARSERS = {
    "goldengate": (GOLDENGATE, lambda text: read_parameters(text.encode(), Draft(None))),
    "delphix": (INVENTORY, lambda text: read_inventory(text.encode(), Draft(None))),
    "informatica": (
        "#USE_SECTIONS\n[Global]\n$$to=qa\n[a].[j]\n$$extra={t: {c: key}}\n$$tables=a,b",
        lambda text: read_parameter_file(text.encode(), {"extra": "mask_rules", "tables": "tables"}, ["", "j"]),
    ),
    "policy": (
        "a: &x {b: [1, 2.5, 2020-01-01], 'c': !!str d}\ne: {<<: *x, f: ~}",
        lambda text: read_document(text.encode()),
    ),
    "expression": (
        "CASE WHEN TRIM(a) IN ('x') AND n > 2 THEN 'X-' || SUBSTR(b, 8, 4) ELSE CAST(n AS text) END",
        read_expression,
    ),
    "after_load": (
        "UPDATE t SET a = 'x;' /* ; */; DO $$ BEGIN END $$",
        lambda text: list(statements_of(text, "postgres")),
    ),
    "vault": ("https://a.vault.azure.net/secrets/name/0123?api-version=7.4", VaultSecret.at),
    **{
        address[:5]: (address, read_address)
        for address in (
            "postgresql://me:pw@[::1]:5432/db?sslmode=require",
            "mysql://me:pw@host:3306/db?sslmode=require",
            "s3://key:secret@bucket/folder?region=eu&columns=a:1,b:2",
        )
    },
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_refuses_what_it_cannot_read(name):
    sample, read = PARSERS[name]
    read(sample)

    @QUICK
    @given(damaged(sample))
    def fuzz(text):
        with suppress(Refusal):
            read(text)

    fuzz()


@pytest.mark.parametrize(
    ("name", "options", "sample"),
    [
        ("a.csv", "", 'Report\n\nid;name;note\r\n1;"a;""b";x\r\n2;c;"d\ne"\r\nTotal: 2 rows\r\n'),
        ("a.csv", "?escape=backslash&header=none&columns=a,b", '1,"a\\"b"\n2,\\N\n3,c\\,d\n'),
        ("a.txt", "?columns=id:3,name:5&trailer=1", "001Ida  \n002  Bo \nEnd\n"),
        ("a.jsonl", "", '{"id": 1, "a": {"b": [1, "x\\u00e9"]}, "c": "d"}\n{"id": 2.5, "c": null}\n'),
    ],
)
def test_a_file_reader_refuses_what_it_cannot_read(tmp_path, name, options, sample):
    store = store_for("/")(tmp_path.as_uri() + options, "", AccessPolicy([tmp_path]))

    def rows(text):
        (tmp_path / name).write_bytes(text.encode())
        with store.read(selection([])) as reader:
            return [
                len(reader.decode(cells, column))
                for table in reader.catalogue.tables
                for batch in reader.read(TableScan(table, table.columns))
                for cells, column in zip(batch, table.columns, strict=True)
            ]

    @settings(QUICK, max_examples=50)
    @given(damaged(sample))
    def fuzz(text):
        with suppress(Refusal):
            rows(text)

    assert min(rows(sample)) >= 2
    fuzz()


def test_the_cloud_dlp_reader_refuses_what_it_cannot_read(world):
    custom = {"infoType": {"name": "BADGE"}, "regex": {"pattern": "B-([0-9]{5})", "groupIndexes": [1]}}
    hot = {
        "hotwordRegex": {"pattern": "a"},
        "proximity": {"windowBefore": 20},
        "likelihoodAdjustment": {"relativeLikelihood": 1},
    }
    rules = [{"infoTypes": [{"name": "BADGE"}], "rules": [{"hotwordRule": hot}]}]
    sample = json.dumps({"inspectConfig": {"customInfoTypes": [custom], "ruleSet": rules}})

    def read(text):
        with transaction.atomic():
            import_template(actor=world.engineer, name="t", content=text.encode())
            transaction.set_rollback(True)

    @QUICK
    @given(damaged(sample))
    def fuzz(text):
        with suppress(Refusal):
            read(text)

    read(sample)
    fuzz()


@pytest.fixture
def _keeping_the_connection():
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.mark.usefixtures("_keeping_the_connection")
def test_no_call_that_the_schema_suggests_breaks_the_api(world):
    """Each is rolled back, so a made-up address is never stored, and so never called."""
    user = world.user("all", "engineer", "officer", "auditor", "admin")
    run = world.request(job := world.simple_job())
    world.apply(pipelines=[{"name": job.name, "jobs": [job.name]}], tasks=[{"name": job.name, "job": job.name}])
    headers = {"Authorization": f"Token {issue_token(user=user, name='test')[1]}", "Host": "localhost"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", get_wsgi_application(), headers=headers)
    known = {"name": job.name, "id": run.pk, "username": "engineer"}

    def fuzz(operation):
        @settings(QUICK, max_examples=5, phases=[Phase.generate])
        @given(
            st.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode if can_be(operation, mode)]),
            st.booleans(),
        )
        def call(case, is_known):
            if is_known:
                case.path_parameters = {name: known.get(name, value) for name, value in case.path_parameters.items()}
            with transaction.atomic():
                response = case.call(headers=headers)
                transaction.set_rollback(True)
            case.validate_response(response, checks=[not_a_server_error])

        call()

    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) > 80
    for operation in operations:
        if not operation.path.endswith("/schema/"):
            fuzz(operation)
    assert Client(headers=headers).get(f"/api/v1/copies/{10**30}/").status_code == 404


def can_be(operation, mode):
    return mode.is_positive or bool(operation.body or operation.query)
