"""The main job, in the admin, against a real worker."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press

SHOP = """
CREATE TABLE customer (id serial PRIMARY KEY, name text NOT NULL, email text UNIQUE, born date, "<b>tier</b>" text);
CREATE TABLE purchase (customer int REFERENCES customer, total numeric);
INSERT INTO customer SELECT n, 'Quillfeather', 'ida.quill' || n || '@northmail.org', '1980-01-01', 'gold'
FROM generate_series(1, 300) n;
INSERT INTO purchase SELECT id, id FROM customer;
-- Holds the load up for as long as a test keeps lock 7 in the target.
CREATE FUNCTION admitted() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT true';
ALTER TABLE purchase ADD CHECK (admitted());
"""


def set_up_job(page, source, target):
    follow(page, "Add the source")
    follow(page, "PostgreSQL")
    fill(page, name="prod", host="127.0.0.1", port=str(source.port), database=source.name, user="reader", password="no")
    press(page, "Save")
    press(page, "Test connection")
    expect(page.get_by_role("alert")).to_contain_text("refused the log-in of reader")
    fill(page, password=urlsplit(source.url).password)
    press(page, "Save")
    press(page, "Test connection")
    expect(page.get_by_role("status")).to_contain_text("Tables found: 2")
    follow(page, "Home")
    follow(page, "Add a target")
    follow(page, "Paste an address")
    fill(page, name="staging", address="ftp://elsewhere")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The address must look like")
    fill(page, address=target.url)
    press(page, "Save")

    follow(page, "Connections")
    follow(page, "prod")
    follow(page, "Inventory")
    expect(page.get_by_role("row", name="customer integer")).to_contain_text("refers to public.customer")
    follow(page, "Start a ruleset")
    press(page, "Save")
    follow(page, "Write the missing rules")
    fill(page, rule_for_id="key", rule_for_name="full_name", rule_for_email="first_name", rule_for_born="date_shift")
    page.get_by_role("textbox", name="Days").fill("30")
    press(page, "Set the remaining columns to keep")
    press(page, "Save and go to the next table")
    expect(page.get_by_role("alert")).to_contain_text("email cannot take first_name")
    fill(page, rule_for_email="email")
    press(page, "Save and go to the next table")
    press(page, "Save with these changes")
    expect(page.get_by_role("row", name="refers to public.customer")).to_contain_text("Follows public.customer.id")
    fill(page, rule_for_total="keep")
    press(page, "Save and go to the next table")
    follow(page, "Create a job")
    fill(page, name="refresh", purpose="Testing <the> checkout", target="staging")
    press(page, "Save")


def request_run(page):
    follow(page, "Jobs")
    follow(page, "refresh")
    press(page, "Request a run")
    expect(page.locator("#state")).to_have_text("Waiting for approval")


def decide(page, run, button, comment):
    follow(page, "Home")
    follow(page, f"Run {run}: refresh")
    expect(page.get_by_text("Testing <the> checkout")).to_be_visible()
    expect(page.get_by_role("row", name="born")).to_contain_text("By up to 30 days")
    expect(page.get_by_role("row", name="<b>tier</b>")).to_contain_text("Kept")
    fill(page, comment=comment)
    press(page, button)


def test_from_a_new_installation_to_a_verified_trail(install, postgres, tmp_path):
    site = install().add_users("engineer", "officer", "auditor").start()
    source, target = postgres.database(SHOP).seen_by("reader"), postgres.target()
    with chromium() as visitors:
        engineer, officer, auditor = (visitors.log_in(site.url, name) for name in ("engineer", "officer", "auditor"))
        set_up_job(engineer, source, target)

        request_run(engineer)
        decide(officer, 1, "Reject", "Say which release this is for.")
        expect(engineer.locator("#state")).to_have_text("Rejected")
        expect(engineer.get_by_text("Say which release")).to_be_visible()

        request_run(engineer)
        with target.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(7)")
            decide(officer, 2, "Approve once", "Fine.")
            expect(engineer.get_by_text("Masking public.purchase")).to_be_visible()
            expect(engineer.locator("[data-live]").get_by_role("row", name="public.customer")).to_contain_text(
                "300 rows"
            )
            press(engineer, "Cancel this run")
            expect(engineer.locator("#state")).to_have_text("Cancelled")
        assert target.is_empty()

        request_run(engineer)
        decide(officer, 3, "Approve once", "Again.")
        expect(engineer.locator("#state")).to_have_text("Succeeded")
        for check in ("Row counts", "Masking", "Leak scan", "Keys and constraints"):
            expect(engineer.get_by_role("row", name=f"{check} Passed")).to_be_visible()
        assert target.value("SELECT count(*) FROM purchase JOIN customer ON id = customer AND id <> total") == 300
        assert "northmail" not in target.dump()

        follow(auditor, "Audit trail")
        fill(auditor, user="engineer", action="ruleset.changed", containing="first_name")
        press(auditor, "Filter")
        expect(auditor.get_by_text("2 events")).to_be_visible()
        follow(auditor, "Event ")
        expect(auditor.get_by_role("row", name="public.customer / email first_name email")).to_be_visible()
        follow(auditor, "Audit trail")
        for kind, button in (("JSONL", "Export the whole chain"), ("CSV", "Export as CSV")):
            with auditor.expect_download() as download:
                press(auditor, button)
            download.value.save_as(tmp_path / kind)
        press(auditor, "Verify again")
        expect(auditor.locator("#verdict")).to_contain_text("The chain verifies")
        assert visitors.errors == []

    assert "run.rejected" in (tmp_path / "CSV").read_text()
    assert site.manage("verify_audit", tmp_path / "JSONL").returncode == 0
    assert not [
        secret for secret in (b"northmail.org", b"Quillfeather", b"Ostrich") if secret in site.everything_stored()
    ]
