"""With MASKGOV_COMMAND set, this tries an installed package instead of the checkout."""

import re
import sqlite3
import subprocess
from contextlib import closing

import polars as pl
from playwright.sync_api import expect

from tests.support.browser import chromium, follow, press
from tests.support.servers import wait_for


def test_the_demo_has_one_run_finished_and_one_waiting(install):
    site = install().start("demo")
    wait_for(lambda: "Ctrl-C" in site.log.read_text())
    passwords = dict(re.findall(r"(?m)^  ([a-z]+) +(\w{16})$", site.log.read_text()))
    assert set(passwords) == {"engineer", "officer", "auditor", "admin", "recipient"}
    assert site.url in site.log.read_text()
    with chromium() as visitors:
        page = visitors.log_in(site.url, "officer", passwords["officer"])
        expect(page.get_by_role("row", name="1 succeeded")).to_be_visible()
        follow(page, "share-with-analytics")
        press(page, "Approve once")
        expect(page.locator("#state")).to_have_text("Succeeded")
        assert visitors.errors == []
    assert "@example." in (site.home / "demo/files/analytics/customers.csv").read_text()
    site.environment["MASKGOV_HOME"] = str(site.home / "demo/home")
    site.environment["MASKGOV_FILE_ROOTS"] = str(site.home / "demo/files")
    assert site.manage("run", "copy-staff", "--as", "engineer").returncode == 0
    assert "succeeded" in site.manage("approve", "3", "--as", "officer", "--wait").stdout
    copy = (site.home / "demo/files/rota-testing.db").read_bytes()
    assert b"@example." in copy
    assert b"@shop.test" not in copy
    assert site.manage("run", "subset-for-laptop", "--as", "engineer").returncode == 0
    assert "succeeded" in site.manage("approve", "4", "--as", "officer", "--wait").stdout
    customers = pl.read_csv(site.home / "demo/files/laptop/customers.csv")
    orders = pl.read_csv(site.home / "demo/files/laptop/orders.csv")
    assert 10 < len(customers) < 100
    assert set(orders["customer_id"]) <= set(customers["customer_id"])
    assert set(orders["status"]) == {"paid"}
    assert site.manage("run", "rota-for-laptop", "--as", "engineer").returncode == 0
    assert "succeeded" in site.manage("approve", "5", "--as", "officer", "--wait").stdout
    [pull] = re.findall(r"(?m)^  MASKGOV_TOKEN=.*\n.*", site.log.read_text())
    subprocess.run(pull, shell=True, cwd=site.folder, env=site.environment, check=True)
    with closing(sqlite3.connect(site.folder / "rota.db")) as laptop:
        emails = [email for (email,) in laptop.execute("SELECT email FROM employee")]
    assert 10 <= len(emails) < 60
    assert all("@example." in email for email in emails)
    site.process.terminate()
    assert site.process.wait(30) == 0
