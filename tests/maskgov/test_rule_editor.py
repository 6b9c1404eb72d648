"""Options as a form, the live example and versions, in a browser."""

import copy
import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press
from tests.support.servers import wait_for


@pytest.fixture
def site(shared_site):
    """Each test has a connection and a ruleset of its own, both named `site.hr`."""
    site = copy.copy(shared_site)
    site.hr = f"hr-{uuid4().hex[:8]}"
    folder = site.files / site.hr
    folder.mkdir()
    (folder / "p.csv").write_text("kind,number\nSSN,412-77-9034\n")
    policy = {
        "connections": [{"name": site.hr, "role": "source", "url": folder.as_uri()}],
        "rulesets": [{"name": site.hr, "source": site.hr, "tables": {"p.csv": {"kind": "keep", "number": "ssn"}}}],
    }
    site.call("engineer", "POST", "policy/", policy)
    site.call("engineer", "POST", f"connections/{site.hr}/test/")
    return site


def open_editor(visitors, site, user="engineer"):
    page = visitors.log_in(site.url, user)
    for link in ("Rulesets", site.hr, "p.csv"):
        follow(page, link)
    return page, page.get_by_role("row", name="number")


def saved_rule(site):
    return site.call("engineer", "GET", f"rulesets/{site.hr}/")["tables"]["p.csv"]["number"]


def test_conditions_and_paths_are_built_tried_saved_and_restored(site):
    with chromium() as visitors:
        page, row = open_editor(visitors, site)
        fill(page, rule_for_number="expression")
        row.get_by_label("SQL").first.fill("'X' || MAX(number)")
        expect(row.locator("output")).to_contain_text("character 8: MAX is not")
        fill(page, rule_for_number="case")
        conditions = row.get_by_label("If", exact=True)
        rules = row.get_by_label("Then", exact=True)
        conditions.fill("kind + 1")
        expect(row.locator("output")).to_contain_text("Condition 1: it must be true or false")
        conditions.fill("kind = 'SSN'")
        rules.select_option("partial")
        row.get_by_label("Visible").first.fill("2")
        row.get_by_label("Else", exact=True).select_option("nullify")
        row.get_by_label("Try a value").fill("<b>123456")
        expect(row.locator("output")).to_have_text("→ nothing")
        row.get_by_label("where kind is").fill("SSN")
        expect(row.locator("output")).to_have_text("→ #######56")

        for condition, technique in (("kind = 'spare'", "hash"), ("kind = 'staff'", "keep"), ("kind = 'doc'", "json")):
            press(page, "Add a condition")
            conditions.last.fill(condition)
            rules.last.select_option(technique)
        row.get_by_role("textbox", name="Reason, if the leak scan").fill("They log in.")
        press(page, "Add a path")
        row.get_by_role("textbox", name="Path").fill("$.e")
        rules.last.select_option("email")
        row.get_by_role("button", name="Remove this condition").nth(1).click()
        row.get_by_role("button", name="Move up").first.click()
        press(page, "Save")
        expect(page.locator("#unconfirmed")).to_contain_text("Less protection")
        assert saved_rule(site) == "ssn"
        press(page, "Save with these changes")
        assert saved_rule(site) == {
            "technique": "case",
            "when": [
                {"if": "kind = 'staff'", "then": {"technique": "keep", "reason": "They log in."}},
                {"if": "kind = 'SSN'", "then": {"technique": "partial", "visible": 2}},
                {"if": "kind = 'doc'", "then": {"technique": "json", "paths": {"$.e": "email"}}},
            ],
            "else": "nullify",
        }
        follow(page, "p.csv")
        press(page, "Save")
        follow(page, "Versions")
        expect(page.get_by_label("Now")).to_have_value("2")
        expect(page.get_by_role("row", name="p.csv.number")).to_contain_text("If the real kind is “SSN”")
        press(page, "Restore version 1")
        press(page, "Restore")
        assert saved_rule(site) == "ssn"
        assert not visitors.errors


def test_what_was_typed_outlasts_the_arrow_keys_and_back(site):
    with chromium() as visitors:
        page, row = open_editor(visitors, site)
        select = page.get_by_label("Rule for number")
        select.select_option("case")
        row.get_by_label("If", exact=True).fill("kind = 'SSN'")
        press(page, "Add a condition")
        row.get_by_label("If", exact=True).last.fill("kind = 'DL'")
        row.get_by_label("Then", exact=True).last.select_option("partial")
        row.get_by_label("Visible").first.fill("2")
        for key in ("ArrowDown", "ArrowDown", "ArrowUp", "ArrowUp"):
            select.press(key)
        expect(row.get_by_label("Visible").first).to_have_value("2")

        follow(page, "Jobs")
        page.go_back()
        expect(select).to_have_value("case")
        expect(row.locator("[data-summary]")).to_have_text("Chooses a rule for each row.")
        press(page, "Save")
        press(page, "Save with these changes")
        assert saved_rule(site)["when"] == [
            {"if": "kind = 'SSN'", "then": "scramble"},
            {"if": "kind = 'DL'", "then": {"technique": "partial", "visible": 2}},
        ]

        follow(page, "p.csv")
        select.select_option("keep")
        follow(page, "Jobs")
        rules = {"p.csv": {"kind": "keep", "number": "hash"}}
        site.call("engineer", "PUT", f"rulesets/{site.hr}/", {"name": site.hr, "tables": rules})
        page.go_back()
        page.wait_for_load_state()
        expect(select).to_have_value("hash")
        assert not visitors.errors


def test_the_editor_says_why_there_is_no_example_and_fits_a_phone(site):
    site.call("engineer", "POST", f"connections/{site.hr}/discover/")
    wait_for(lambda: site.call("engineer", "GET", f"connections/{site.hr}/inventory/")["state"] == "ready")
    with chromium() as visitors:
        officer, row = open_editor(visitors, site, "officer")
        row.get_by_role("rowheader").click(force=True)
        expect(officer.get_by_text("You need the engineer role")).to_be_visible()

        page, engineers_row = open_editor(visitors, site)
        expect(page.get_by_text("There is no Preview here")).to_be_visible()
        editor = page.url
        page.set_viewport_size({"width": 375, "height": 700})
        follow(page, site.hr)
        inventory = page.get_by_role("link", name="See them beside the inventory").get_attribute("href")
        for address in (inventory, editor):
            page.goto(address)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert page.locator(".flush").evaluate("card => card.scrollWidth <= card.clientWidth")
        assert not visitors.errors
        expect(row.locator("output")).to_have_count(0)

        page.context.clear_cookies(name=re.compile("session"))
        fill(page, rule_for_number="hash")
        expect(engineers_row.locator("output")).to_contain_text("you have been logged out")
        page.context.clear_cookies()
        fill(page, rule_for_number="key")
        expect(engineers_row.locator("output")).to_contain_text("it takes the engineer role")


def test_keeping_the_rest_passes_over_what_an_import_masked(site):
    inventory = b"Table Name,Column Name,Algorithm,Is Masked\nP,NUMBER,OUR OWN,true\n"
    with chromium() as visitors:
        page = visitors.log_in(site.url, "engineer")
        for link in ("Rulesets", "Import"):
            follow(page, link)
        page.get_by_label("File", exact=True).set_input_files(
            {"name": "i.csv", "mimeType": "text/csv", "buffer": inventory}
        )
        fill(page, name_of_the_new_ruleset="old", source=site.hr)
        press(page, "Import")
        for link in ("Review the rules", "p.csv"):
            follow(page, link)
        press(page, "Set the remaining columns to keep")
        expect(page.get_by_label("Rule for kind")).to_have_value("keep")
        expect(page.get_by_label("Rule for number")).to_have_value("")


def test_references_are_accepted_added_and_removed(shared_site):
    site = shared_site
    (folder := site.files / "notes").mkdir()
    (folder / "people.csv").write_text("id,email\n1001,ida.quill@northmail.org\n1002,tom.reed@northmail.org\n")
    (folder / "notes.csv").write_text("person_id,kind,about\n1001,Person,1002\n1001,Post,1002\n")
    tables = {"people.csv": {"id": "key", "email": "email"}, "notes.csv": {"kind": "keep", "about": "keep"}}
    policy = {
        "connections": [{"name": "notes", "role": "source", "url": folder.as_uri()}],
        "rulesets": [{"name": "notes", "source": "notes", "tables": tables}],
    }
    site.call("engineer", "POST", "policy/", policy)
    site.call("engineer", "POST", "connections/notes/discover/")
    wait_for(lambda: site.call("engineer", "GET", "connections/notes/inventory/")["state"] == "ready")
    with chromium() as visitors:
        page = visitors.log_in(site.url, "engineer")
        for link in ("Rulesets", "notes", "References"):
            follow(page, link)
        expect(page.get_by_label("notes.csv.person_id")).to_be_checked()
        press(page, "Accept the ticked references")
        expect(page.locator("#proposed")).to_have_count(0)
        fill(page, table="notes.csv", column="about", parent_table="people.csv", only_when="kind = '<b>Person'")
        options = page.get_by_label("Column", exact=True).locator("option")
        expect(options).to_have_text(["Choose", "person_id", "kind", "about"])
        press(page, "Add")
        expect(page.locator("#new-reference")).to_contain_text("Choose both a column and the parent column")
        fill(page, parent_column="id")
        press(page, "Add a pair, for a key of several columns")
        page.get_by_label("Column", exact=True).last.select_option("kind")
        page.get_by_label("Parent column").last.select_option("email")
        press(page, "Add")
        page.get_by_role("row", name="notes.csv.person_id").get_by_role("button", name="Remove").click()
        expect(page.locator("#unconfirmed")).to_contain_text("Refers to people.csv.id")
        press(page, "Remove the reference")
        expect(page.locator("#references tbody tr")).to_have_text(
            [re.compile(r"\(about, kind\).*\(id, email\).*'<b>Person'", re.S)]
        )
        assert not visitors.errors
