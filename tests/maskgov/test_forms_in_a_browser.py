"""What the forms need a browser for."""

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press


def test_unsaved_values_are_not_left_behind_and_a_phone_can_request_a_run(install, postgres):
    site = install().add_users("engineer", options=["--preview"]).start()
    source = postgres.database("CREATE TABLE person (id int, a_rather_long_name_for_the_date_of_birth date)")
    policy = {
        "connections": [
            {"name": "prod", "role": "source", "url": source.url},
            {"name": "qa", "role": "target", "url": postgres.target().url},
        ],
        "rulesets": [{"name": "people", "tables": {"public.person": {"id": "key"}}}],
        "jobs": [
            {"name": "fixed", "source": "prod", "target": "qa", "ruleset": "people"},
            {"name": "any", "source": "prod", "target": "$to", "ruleset": "people", "mask_rules": "$extra"},
        ],
    }
    site.call("engineer", "POST", "policy/", policy)
    with chromium() as visitors:
        page = visitors.log_in(site.url, "engineer")
        follow(page, "Jobs")
        follow(page, "fixed")
        fill(page, load="replace")
        press(page, "Validate")
        expect(page.get_by_role("alert")).to_contain_text("Save them first")
        follow(page, "drop them")
        press(page, "Validate")
        expect(page.get_by_role("alert")).to_contain_text("has no rule")

        page.set_viewport_size({"width": 375, "height": 720})
        follow(page, "Jobs")
        follow(page, "any")
        follow(page, "Request a run")
        press(page, "Add them all")
        rule = page.get_by_label("Rule for public.person.a_rather")
        rule.select_option("date_shift")
        for control in (rule, page.get_by_role("textbox", name="Days"), page.get_by_label("Field to add")):
            box = control.bounding_box()
            assert box["width"] > 120
            assert box["x"] + box["width"] <= 375
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert not visitors.errors
