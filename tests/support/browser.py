"""Headless Chromium, failing a test on any script error, refused resource or server error."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.installation import PASSWORD

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
]
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome")  # without one, Playwright takes its own
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield Visitors(browser)
        browser.close()


class Visitors:
    def __init__(self, browser):
        self._browser, self.errors = browser, []

    def page(self, address, **options):
        page = self._browser.new_page(base_url=address, viewport={"width": 1280, "height": 860}, **options)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        return page

    def log_in(self, address, name, password=PASSWORD, **options):
        page = self.page(address, **options)
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        press(page, "Log in")
        return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_load_state()


def follow(page, name):
    exact = page.get_by_role("link", name=name, exact=True)
    (exact if exact.count() else page.get_by_role("link", name=name)).first.click()
    page.wait_for_load_state()


def fill(page, **fields):
    for label, value in fields.items():
        field = page.get_by_label(label.replace("_", " ").capitalize(), exact=True)
        if field.evaluate("element => element.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)
