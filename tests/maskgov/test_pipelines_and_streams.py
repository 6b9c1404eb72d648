"""In a browser, against a real worker."""

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press
from tests.support.servers import wait_for

PERSON = """CREATE TABLE person AS SELECT n AS id, 'q' || n || '@northmail.org' AS email FROM generate_series(1001,
    1050) n;
    ALTER TABLE person ADD PRIMARY KEY (id); CREATE PUBLICATION maskgov FOR ALL TABLES"""
RULES = {"public.person": {"id": "key", "email": "email"}}


def test_a_pipeline_with_more_jobs_than_slots_and_a_stream(install, postgres):
    site = install(MASKGOV_RUNS_AT_ONCE="1").add_users("engineer", "officer").start()
    source, targets = postgres.database(PERSON), [postgres.database() for _ in range(4)]
    live = site.approve(site.request("live", source.url, targets[3].url, RULES, follow={"publication": "maskgov"}))
    for name, target in zip(["shop", "crm", "billing"], targets, strict=False):
        site.call("engineer", "POST", f"runs/{site.request(name, source.url, target.url, RULES)['id']}/cancel/", {})
    with chromium() as visitors:
        page, officer = (visitors.log_in(site.url, name) for name in ("engineer", "officer"))
        follow(page, "Pipelines")
        follow(page, "Add")
        fill(page, name="nightly", purpose="Three systems that must agree.", jobs="shop\ncrm\nbilling")
        press(page, "Save")
        press(page, "Request a run")
        officer.goto(page.url)
        press(officer, "Approve once")
        expect(page.locator("#state")).to_have_text("Succeeded")
        expect(page.locator(".bars .succeeded")).to_have_count(3)
        assert [target.value("SELECT count(*) FROM person") for target in targets] == [50] * 4

        page.goto(f"/admin/runs/run/{live['id']}/")
        press(page, "Pause")
        wait_for(lambda: site.look_at(live)["stage"] == "Paused")
        expect(page.locator("#state")).to_have_text("Paused")
        source.run("DELETE FROM person WHERE id > 1043")
        press(page, "Resume")
        expect(page.get_by_label("Stream").locator("div", has_text="Deletes").last).to_contain_text("7")
        source.run("ALTER TABLE person ADD phone text")
        expect(page.get_by_role("alert")).to_contain_text("public.person.phone is new")
        wait_for(lambda: page.get_by_role("link", name="Open run").count())
        follow(page, "Open run")
        officer.goto(page.url)
        press(officer, "Approve once")
        wait_for(lambda: "phone" in targets[3].dump("-s"))
        assert site.look_at(live)["state"] == "succeeded"
    assert visitors.errors == []
