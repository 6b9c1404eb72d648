"""Options as a form, the live example and versions, in a browser."""

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press

WHEN = "- if: kind = 'SSN'\n  then: {technique: partial, visible: 2}"


def test_a_rule_is_tried_before_it_is_saved(install):
    site = install()
    site.add_users("engineer")
    site.start()
    (folder := site.files / "source").mkdir()
    (folder / "p.csv").write_text("kind,number\nSSN,412-77-9034\n")
    policy = {
        "connections": [{"name": "hr", "role": "source", "url": folder.as_uri()}],
        "rulesets": [{"name": "hr", "source": "hr", "tables": {"p.csv": {"kind": "keep", "number": "ssn"}}}],
    }
    site.call("engineer", "POST", "policy/", policy)
    site.call("engineer", "POST", "connections/hr/test/")
    with chromium() as visitors:
        page = visitors.log_in(site.url, "engineer")
        for link in ("Rulesets", "hr", "p.csv"):
            follow(page, link)
        row = page.get_by_role("row", name="number")
        fill(page, rule_for_number="expression")
        row.get_by_label("SQL").first.fill("'X' || MAX(number)")
        expect(row.locator("output")).to_contain_text("character 8: MAX is not")
        fill(page, rule_for_number="case")
        row.get_by_role("textbox", name="When").fill(WHEN)
        row.get_by_role("textbox", name="Else").fill("nullify")
        row.get_by_label("Try a value").fill("<b>123456")
        expect(row.locator("output")).to_have_text("→ nothing")
        row.get_by_label("where kind is").fill("SSN")
        expect(row.locator("output")).to_have_text("→ #######56")
        press(page, "Save")
        follow(page, "p.csv")
        press(page, "Save")
        follow(page, "Versions")
        expect(page.get_by_label("Now")).to_have_value("2")
        expect(page.get_by_role("row", name="p.csv.number")).to_contain_text("If the real kind is “SSN”")
