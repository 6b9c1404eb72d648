import pytest

from governance.errors import Refusal
from rules.importers.service import ImportSpec, import_ruleset

INVENTORY = """\
Environment Name,Rule Set,Table Name,Type,Column Name,Domain,Algorithm,Is Masked,Date Format,Multi-Column Logical Field
QA,hr,STAFF,PK,ID,-,-,false,-,-
QA,hr,STAFF,-,KIND,FIRST_NAME,FIRST NAME SL,Y,-,-
QA,hr,STAFF,-,TAX_NO,SSN,SsnTK,true,-,-
QA,hr,STAFF,-,PAN,CREDIT CARD,CreditCard,true,-,-
QA,hr,STAFF,-,BORN,DOB,DATE SHIFT(FIXED),true,dd/MM/yyyy,-
QA,hr,STAFF,-,NOTE,EMAIL,-,false,-,-
QA,hr,GONE,-,X,-,-,false,-,-
"""
STAFF = (
    "id,kind,tax_no,pan,born,note\n100004821,SSN,412-77-9034,4111111111111111,1984-03-17,Café\n100004822,DL,K88,,,\n"
)


@pytest.fixture
def imported(world):
    world.apply(connections=[{"name": "hr", "role": "source", "url": world.folder({"staff.csv": STAFF}).url}])

    def run(product, content, source="hr"):
        spec = ImportSpec(name="draft", product=product, source=source)
        ruleset, untranslated = import_ruleset(
            actor=world.engineer, spec=spec, content=content if isinstance(content, bytes) else content.encode()
        )
        return next(iter(ruleset.tables.values()), {}), "\n".join(untranslated)

    return run


def copied(world, rules):
    world.mask(world.folder({"staff.csv": STAFF}), target := world.folder(), {"staff.csv": rules})
    return target.rows("staff.csv")


@pytest.mark.parametrize(
    "content",
    [
        INVENTORY,
        INVENTORY.replace(",", ";").lower().replace("/mm/", "/MM/"),
        f"Inventory\n\n{INVENTORY}\n".encode("utf-16"),
        "#" + INVENTORY,
    ],
)
def test_delphix(imported, content):
    rules, untranslated = imported("delphix", content)
    assert rules == {
        "id": "keep",
        "kind": "first_name",
        "pan": "card",
        "born": {"technique": "date_shift", "order": "day_first"},
    }
    assert [line.partition(":")[0].upper() for line in untranslated.splitlines()] == [
        "STAFF.TAX_NO",
        "STAFF.NOTE",
        "GONE.X",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_goldengate_column_functions(world, imported, encoding):
    text = """REPLICAT r1\r\nUSERID ggs, PASSWORD hunter2 -- it's Zoë's\r\n-- MAP a.b, TARGET c.d;
        map HR.STAFF, target qa.staff, &
          COLMAP (USEDEFAULTS, -- don't copy these
          TAX_NO = @IF (@VALONEOF (kind, 'SSN', 'EIN'), @STRCAT ('XXX-XX-', @STREXT (tax_no, 8, 11)), @COLSTAT (NULL)),
          note = @CASE (kind, 'SSN', 'é''s', note));"""
    rules, untranslated = imported("goldengate", text.encode(encoding))
    first, second = copied(world, rules)
    assert (untranslated, first["tax_no"], first["note"], second["tax_no"]) == ("", "XXX-XX-9034", "é's", "")


@pytest.mark.parametrize(
    "sqlexec",
    [
        "QUERY 'select ''X'' || substr(:p, -4) tail from dual', PARAMS (p = pan)",
        "QUERY \"select 'X' || '' || substr(?, 13) as tail from dual\", PARAMS (p1 = pan)",
        "QUERY \"select decode(trim(s.kind), 'SSN', 'X' || substr(pan, -4)) tail "
        'from hr.staff s where s.id = :k", PARAMS (k = id)',
    ],
)
def test_a_query_of_its_own_row(world, imported, sqlexec):
    rules, untranslated = imported(
        "goldengate",
        f"MAP hr.staff, TARGET qa.staff, SQLEXEC (ID m, {sqlexec}), COLMAP (USEDEFAULTS, pan = @GETVAL (m.tail));",
    )
    assert (untranslated, copied(world, rules)[0]["pan"]) == ("", "X1111")


@pytest.mark.parametrize(
    "clauses",
    [
        "SQLEXEC (SPNAME mask, PARAMS (a = kind, b = tax_no)), COLMAP (USEDEFAULTS, pan = @GETVAL (mask.out))",
        "SQLEXEC (ID m, QUERY 'select v from codes where k = :a || :b', PARAMS (a = kind, b = tax_no)), COLMAP "
        "(USEDEFAULTS, pan = m.v)",
        "SQLEXEC (ID m, QUERY 'select tax_no v from staff where kind <> :a', PARAMS (a = kind)), COLMAP "
        "(USEDEFAULTS, pan = m.v)",
        "SQLEXEC (SPNAME mask, PARAMS (a = kind, b = tax_no)) COLMAP (USEDEFAULTS, pan = mask.out)",
        "COLMAP (USEDEFAULTS, pan = @HEXTOBIN (@STRCAT (kind, tax_no)))",
        "COLSEXCEPT (pan, tax_no), FILTER (@STREQ (kind, 'SSN'))",
    ],
)
def test_what_an_untranslated_part_touches_has_no_rule(imported, clauses):
    rules, untranslated = imported("goldengate", f"TABLE hr.staff, {clauses};")
    assert rules == dict.fromkeys(["id", "born", "note"], "keep")
    assert untranslated.startswith("Line 1, hr.staff")


def test_nothing_is_kept_beside_parts_that_are_not_seen(imported):
    rules, untranslated = imported(
        "goldengate", "OBEY more.prm\nMAP hr.staff, TARGET qa.staff, COLMAP (USEDEFAULTS, pan = 'x');"
    )
    assert (list(rules), untranslated[:12]) == (["pan"], "Line 1, OBEY")


def test_without_a_source_names_stay_as_written(imported):
    assert imported("goldengate", "MAP a.b, TARGET c.b, COLMAP (Pan = @COLSTAT (NULL));", None) == (
        {"Pan": "nullify"},
        "",
    )


@pytest.mark.parametrize(
    ("product", "content", "said"),
    [
        ("goldengate", "\nMAP a.b, COLMAP (x = 1;", "line 2 does not end"),
        ("goldengate", "MAP a.b, TARGET c.b", "does not end"),
        ("goldengate", INVENTORY, "no MAP or TABLE"),
        ("goldengate", b"\0\xff\1" * 99, "not readable text"),
        ("delphix", STAFF, "not a Delphix inventory"),
    ],
)
def test_other_files_are_refused(imported, product, content, said):
    with pytest.raises(Refusal, match=said):
        imported(product, content)
