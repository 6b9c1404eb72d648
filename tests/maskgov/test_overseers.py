"""The officer's and the auditor's paths by keyboard alone, and every page under axe-core."""

from datetime import UTC, datetime, timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press
from tests.support.installation import PASSWORD

IN_A_WEEK = (datetime.now(UTC) + timedelta(days=7)).isoformat()


def tab_to(page, target):
    for _ in range(120):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def enter(page, role, name):
    tab_to(page, page.get_by_role(role, name=name).first)
    page.keyboard.press("Enter")


def go(page, role, name):
    with page.expect_navigation():
        enter(page, role, name)


def type_into(page, label, text):
    tab_to(page, page.get_by_label(label).first)
    page.keyboard.type(text)


def log_in(visitors, site, name):
    page = visitors.page(site.url)
    page.goto("/")
    type_into(page, "Username", name)
    type_into(page, "Password", PASSWORD)
    go(page, "button", "Log in")
    return page


def save(page, button, path):
    with page.expect_download() as download:
        enter(page, "button", button)
    download.value.save_as(path)
    return path


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    return [(page.url, v["id"], v["nodes"][0]["html"][:120]) for v in found if v["impact"] in ("serious", "critical")]


def sticking_out_on_a_phone(page):
    wide = page.viewport_size
    page.set_viewport_size({"width": 375, "height": 720})
    page.locator("[data-table]").first.evaluate("table => table.open = true")
    found = page.locator("main :is(th, td, dd, button, input, textarea):visible").evaluate_all(
        "all => all.filter(one => one.getBoundingClientRect().right > 375).map(one => one.outerHTML)"
    )
    page.set_viewport_size(wide)
    return found


@pytest.fixture
def site(install):
    site = install().add_users("engineer", "officer", "auditor", "admin").start()
    (site.files / "in").mkdir()
    for number in range(7):
        (site.files / f"in/t{number}.csv").write_text(f"email,born,town{number}\nida@northmail.org,1980-01-02,Bath\n")
    site.rules = {f"t{n}.csv": {"email": "email", "born": "date_shift", f"town{n}": "keep"} for n in range(7)}
    site.ask = lambda: site.request(
        "nightly", str(site.files / "in"), str(site.files / "out"), site.rules, load="replace", retention_days=7
    )
    return site


def test_an_officer_decides_and_an_auditor_checks_without_a_mouse(site, tmp_path):
    site.ask()
    with chromium() as visitors:
        officer = log_in(visitors, site, "officer")
        go(officer, "link", "Run 1: nightly")
        assert officer.locator("h2").all_inner_texts()[:2] == ["What changed", "Risks"]
        type_into(officer, "Find a table or column", "town3")
        expect(officer.locator("[data-table] tbody tr:visible")).to_have_count(1)
        type_into(officer, "Comment", "For the spring release.")
        go(officer, "button", "Approve until that day")
        expect(officer.locator("#state")).to_have_text("Succeeded")
        assert site.ended(site.ask())["state"] == "succeeded"

        site.rules["t2.csv"]["email"] = "keep"
        site.ask()
        go(officer, "link", "Home")
        expect(officer.get_by_role("row", name="Run 3")).to_contain_text("Changed")
        go(officer, "link", "Run 3: nightly")
        expect(officer.locator("#changes")).to_contain_text("t2.csv.email Less protection")
        assert sticking_out_on_a_phone(officer) == []
        go(officer, "button", "Reject")
        expect(officer.get_by_role("alert")).to_contain_text("Add a comment")
        type_into(officer, "Comment", "Mask the addresses.")
        go(officer, "button", "Reject")
        expect(officer.locator("#state")).to_have_text("Rejected")
        go(officer, "link", "Standing approvals")
        go(officer, "link", "Revoke")
        go(officer, "button", "Revoke")
        expect(officer.get_by_role("status")).to_contain_text("Revoked")
        go(officer, "link", "Copies")
        tab_to(officer, officer.get_by_text("Record its destruction"))
        officer.keyboard.press("Enter")
        type_into(officer, "was destroyed", "Folder deleted.")
        go(officer, "button", "Record")

        auditor = log_in(visitors, site, "auditor")
        expect(auditor.locator("#verdict")).to_contain_text("The chain verifies")
        go(auditor, "link", "Reports")
        key = auditor.locator("#public-key").inner_text()
        go(auditor, "link", "Register of copies")
        type_into(auditor, "User", "officer")
        go(auditor, "button", "Filter")
        expect(auditor.locator("tbody tr")).to_contain_text(["Folder deleted."])
        files = [save(auditor, "Export as PDF", tmp_path / "copies.pdf")]
        _, *copies = save(auditor, "Export as CSV", tmp_path / "copies.csv").read_text().splitlines()
        assert [copy.split(",")[-2] for copy in copies] == ["officer", "officer"]
        go(auditor, "link", "Runs")
        go(auditor, "link", "Run 2: nightly")
        files += [save(auditor, f"Evidence as {kind}", tmp_path / kind) for kind in ("PDF", "JSON")]
        assert visitors.errors == []

    site.environment["MASKGOV_HOME"] = str(tmp_path / "another machine")
    assert [site.manage("verify_evidence", file, "--public-key", key).returncode for file in files] == [0, 0, 0]
    assert site.manage("verify_evidence", files[0]).returncode == 1


def test_no_page_has_a_serious_accessibility_fault_or_breaks_the_content_policy(site):
    run = site.ask()
    site.call("officer", "POST", "runs/1/approve/", {"plan_digest": run["plan_digest"], "until": IN_A_WEEK})
    site.ended(run)
    site.rules["t2.csv"]["email"] = "keep"
    site.ask()
    site.call("engineer", "POST", "connections/nightly-source/test/")
    pages = {
        "officer": [
            "",
            "runs/run/",
            "runs/run/1/",
            "runs/run/2/",
            "runs/standingapproval/",
            "runs/copy/",
            "runs/job/1/change/",
        ],
        "auditor": [
            "",
            "governance/auditevent/",
            "governance/auditevent/11/",
            "reports/",
            "reports/inventory/",
            "reports/roles/",
        ],
        "engineer": [
            "",
            "runs/job/1/change/",
            "rules/ruleset/1/change/",
            "rules/ruleset/1/table/?name=t0.csv",
            "connections/connection/",
            "connections/connection/1/change/",
            "connections/connection/1/inventory/?edit=t0.csv",
        ],
        "admin": [
            "",
            "governance/user/",
            "governance/user/1/change/",
            "governance/token/add/",
            "password_change/",
            "../accounts/two-factor/on/",
        ],
    }
    with chromium() as visitors:
        (page := visitors.page(site.url)).goto("/")
        findings = serious_findings(page)
        for (role, paths), scheme in [
            *((entry, "light") for entry in pages.items()),
            (("officer", pages["officer"]), "dark"),
        ]:
            page = visitors.log_in(site.url, role, color_scheme=scheme)
            for path in paths:
                assert page.goto(f"/admin/{path}").ok
                if "/accounts/confirm/" in page.url:
                    fill(page, password=PASSWORD)
                    press(page, "Continue")
                findings += serious_findings(page)
        assert findings == []

        follow(page, "API tokens")
        follow(page, "Add API token")
        fill(page, name="docs")
        press(page, "Save")
        token = page.locator("#token").inner_text()
        assert site.http("GET", "/api/v1/runs/", headers={"Authorization": f"Token {token}"})[0] == 200
        follow(page, "API reference")
        page.get_by_placeholder("Filter by tag").fill("runs")
        page.get_by_role("button", name="post /api/v1/runs/{id}/approve/").first.click()
        expect(page.get_by_text("Its requester and its authors get 403")).to_be_visible()
        assert visitors.errors == []
