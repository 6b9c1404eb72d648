"""Against an OpenID Connect provider on loopback."""

import oidc_provider_mock
import pytest
import requests
from playwright.sync_api import expect

from tests.support.browser import chromium, press


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with oidc_provider_mock.run_server_in_thread() as server:
        yield f"http://127.0.0.1:{server.server_port}"


def test_groups_decide_roles_at_every_log_in(install, provider):
    site = install(
        MASKGOV_OIDC_URL=provider,
        MASKGOV_OIDC_CLIENT_ID="maskgov",
        MASKGOV_OIDC_CLIENT_SECRET="dummy",
        MASKGOV_OIDC_OFFICER_GROUPS="privacy, legal",
        MASKGOV_OIDC_AUDITOR_GROUPS="audit",
        NO_PROXY="127.0.0.1",
    )
    site.add_users("admin").start()

    def sign_on(visitors, subject, name, groups):
        with requests.Session() as session:
            session.trust_env = False
            session.put(
                f"{provider}/users/{subject}", json={"preferred_username": name, "groups": groups}
            ).raise_for_status()
        page = visitors.page(site.url)
        page.goto("/")
        press(page, "Log in with single sign-on")
        page.locator("input[name=sub]").first.fill(subject)
        press(page, "Authorize")
        return page

    with chromium() as visitors:
        account = sign_on(visitors, "1", "ida", ["legal", "audit", "canteen"]).get_by_role(
            "navigation", name="Your account"
        )
        expect(account).to_contain_text("idaofficer, auditor")
        renamed = sign_on(visitors, "1", "ida.quill", ["audit"]).get_by_role("navigation", name="Your account")
        expect(renamed).to_contain_text("idaauditor")
        expect(sign_on(visitors, "1", "ida", []).get_by_role("alert")).to_contain_text("None of your groups")
        expect(sign_on(visitors, "2", "nobody", ["canteen"]).get_by_role("alert")).to_contain_text(
            "None of your groups"
        )
        expect(sign_on(visitors, "3", "Admin", ["audit"]).get_by_role("alert")).to_contain_text(
            "another user named Admin"
        )
    users = site.call("admin", "GET", "users/")["results"]
    assert [(user["username"], user["roles"]) for user in users] == [("admin", ["admin"]), ("ida", [])]
