"""Discovery, preview and redaction as their users meet them."""

import re
import shlex

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press
from tests.support.servers import PASSWORD, wait_for


def preview_calls(page):
    follow(page, "Jobs")
    follow(page, "redact-calls")
    follow(page, "Preview")
    press(page, "Show rows")


def test_the_call_centre_in_the_demo(install):
    site = install().start("demo")
    wait_for(lambda: "Ctrl-C" in site.log.read_text())
    passwords = dict(re.findall(r"(?m)^  ([a-z]+) +(\w{16})$", site.log.read_text()))
    with chromium() as visitors:
        engineer, officer = (visitors.log_in(site.url, name, passwords[name]) for name in ("engineer", "officer"))
        preview_calls(engineer)
        expect(engineer.get_by_text("Notes still shows e-mail addresses.")).to_be_visible()
        expect(engineer.locator("td mark.left").first).to_contain_text("@mail.test")
        follow(engineer, "Templates")
        follow(engineer, "contact-details")
        engineer.get_by_label("EMAIL_ADDRESS").check()
        press(engineer, "Save")
        engineer.get_by_label("Try it on a text").fill("<b>To</b> a@b.org")
        press(engineer, "Try")
        expect(engineer.locator("#tried")).to_have_text("<b>To</b> #######")
        preview_calls(engineer)
        expect(engineer.locator("td mark.changed").first).to_be_visible()
        expect(engineer.locator("td mark.left")).to_have_count(0)

        follow(engineer, "Jobs")
        follow(engineer, "redact-calls")
        press(engineer, "Validate")
        expect(engineer.get_by_text("Finds e-mail addresses, phone numbers.")).to_be_visible()
        press(engineer, "Request a run")
        follow(officer, "Home")
        follow(officer, "redact-calls")
        press(officer, "Approve once")
        with engineer.expect_download() as download:
            press(engineer, "Download calls.csv")
        copy = download.value.path().read_text()
        assert "Disputes a fee of $35.00. Call back on ####" in copy
        assert not re.search("@|555", copy)
        follow(officer, "Audit trail")
        for action in ("copy.downloaded", "preview.viewed"):
            expect(officer.get_by_role("cell", name=action).first).to_be_visible()
        assert visitors.errors == []


def test_from_the_inventory_to_rules(install):
    site = install().add_users("engineer").start()
    (site.files / "in").mkdir()
    (file := site.files / "in/p.csv").write_text("n,a,b\n1,ida@northmail.org,617-555-0142\n")
    site.call("engineer", "POST", "connections/", {"name": "in", "role": "source", "url": file.parent.as_uri()})
    with chromium() as visitors:
        page = visitors.log_in(site.url, "engineer")
        follow(page, "Find the personal data")
        press(page, "Discover")
        expect(page.get_by_role("row", name="p.csv.a")).to_contain_text(
            "1 of 1 distinct sampled values look like e-mail"
        )
        page.get_by_label("p.csv.b").check()
        fill(page, info_type="NONE")
        press(page, "Set info type")
        fill(page, show="sensitive")
        press(page, "Filter")
        page.get_by_label("All 1 that match").check()
        press(page, "Accept suggestions")
        assert site.call("engineer", "GET", "rulesets/in/")["tables"] == {"p.csv": {"a": "email"}}
        press(page, "Draft the missing rules")
        expect(page.get_by_text("Every column has a rule.")).to_be_visible()
        file.write_text("n,a,b,ssn\n1,ida@northmail.org,617-555-0142,529-41-8836\n")
        press(page, "Draft the new columns")
        expect(page.get_by_role("row", name="p.csv")).to_contain_text("a, ssn")
        assert visitors.errors == []
    assert b"northmail" not in site.everything_stored()


def test_init_leads_to_a_masked_copy(install, postgres):
    site = install()
    source = postgres.database("""CREATE TABLE "no: #1" (id int PRIMARY KEY, "no" text);
        CREATE TABLE b (a int REFERENCES "no: #1");
        INSERT INTO "no: #1" VALUES (1, 'ida@northmail.org')""").seen_by("reader")
    target = postgres.target()
    refused = site.manage("init", source.url, source.url)
    assert "Target: This is the source" in refused.stderr
    done = site.manage("init", source.url, target.url)
    assert done.returncode == 0, done.stderr
    policy = (site.folder / "policy.yaml").read_text()
    assert "'no': email  # EMAIL_ADDRESS" in policy
    assert PASSWORD not in policy + done.stdout
    assert "exists already" in site.manage("init", source.url, target.url).stderr
    for line in done.stdout.rpartition("Then:")[2].strip().splitlines():
        if line.endswith("serve &"):
            site.start()
        else:
            assert (step := site.manage(*shlex.split(line)[2:])).returncode == 0, step.stderr
    assert "@example." in target.value('SELECT "no" FROM "no: #1"')
