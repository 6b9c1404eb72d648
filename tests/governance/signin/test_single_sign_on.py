"""Against an OpenID Connect provider on loopback."""

import json

import pytest
from playwright.sync_api import expect

from governance.models import AuditEvent, User
from tests.support.browser import chromium, press
from tests.support.provider import oidc_provider
from tests.support.receivers import ENDLESS
from tests.support.servers import free_port

CLIENT_SECRET = "client-Plover-17"


@pytest.fixture(scope="module")
def shared_provider():
    with oidc_provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shared_provider.troubles = {}
    return shared_provider


@pytest.fixture
def sign_on(world, provider, settings, client):
    """Return a function that signs on in the test's own process, and returns maskgov's last page."""
    settings.MASKGOV_OIDC_GROUPS = {"officer": ["privacy"]}
    provider.put_user("1", preferred_username="ida", groups=["privacy"])

    def visit(url=provider.url, **form):
        app = {"provider_id": "sso", "client_id": "maskgov", "secret": CLIENT_SECRET, "settings": {"server_url": url}}
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
        page = client.post("/accounts/oidc/sso/login/")
        if page.status_code != 302:
            return page
        return client.get(provider.authorize(page.url, sub="1", **form), follow=True)

    return visit


def test_groups_decide_roles_at_every_log_in(install, provider):
    site = install(
        MASKGOV_OIDC_URL=provider.url,
        MASKGOV_OIDC_CLIENT_ID="maskgov",
        MASKGOV_OIDC_CLIENT_SECRET="dummy",
        MASKGOV_OIDC_OFFICER_GROUPS="privacy, legal",
        MASKGOV_OIDC_AUDITOR_GROUPS="audit",
        MASKGOV_OIDC_RECIPIENT_GROUPS="developers",
        NO_PROXY="127.0.0.1",
    )
    site.add_users("admin").start()

    def sign_on(visitors, subject, name, groups):
        provider.put_user(subject, preferred_username=name, groups=groups)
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
        expect(sign_on(visitors, "1", "ida", ["developers"]).get_by_role("heading", level=1)).to_have_text("My copies")
        expect(sign_on(visitors, "1", "ida", []).get_by_role("alert")).to_contain_text("None of your groups")
        expect(sign_on(visitors, "2", "nobody", ["canteen"]).get_by_role("alert")).to_contain_text(
            "None of your groups"
        )
        expect(sign_on(visitors, "3", "Admin", ["audit"]).get_by_role("alert")).to_contain_text(
            "another user named Admin"
        )
    users = site.call("admin", "GET", "users/")["results"]
    assert [(user["username"], user["roles"]) for user in users] == [("admin", ["admin"]), ("ida", [])]


@pytest.mark.parametrize(
    ("page", "trouble", "cause"),
    [
        ("discovery", 404, "answered 404"),
        ("discovery", "drip", "did not answer"),
        ("discovery", b"<p>A home page</p>", "does not answer as OpenID Connect"),
        ("discovery", b"{}", "does not answer as OpenID Connect"),
        ("discovery", b"[]", "does not answer as OpenID Connect"),
        ("token", 401, "client id and secret"),
        ("token", 503, "answered 503"),
        ("token", "hang", "did not answer"),
        ("token", "cut off", "did not answer"),
        ("token", b'{"access_token": "a", "expires_in": "soon"}', "does not answer as OpenID Connect"),
        ("userinfo", 500, "answered 500"),
        ("userinfo", "hang up", "did not answer"),
        ("userinfo", "drip", "did not answer"),
        ("userinfo", b"[]", "does not answer as OpenID Connect"),
        ("userinfo", json.dumps({"sub": "2", "groups": ["privacy"]}).encode(), "two different people"),
    ],
)
def test_a_providers_trouble_is_named_and_lets_nobody_in(
    sign_on, provider, settings, client, caplog, page, trouble, cause
):
    provider.troubles = {page: trouble}
    if trouble in ENDLESS:
        settings.MASKGOV_ANSWER_SECONDS = 1
    shown = sign_on()
    assert 400 <= shown.status_code < 500
    assert cause in shown.text
    assert "own words" not in shown.text
    assert CLIENT_SECRET not in shown.text + caplog.text
    assert "_auth_user_id" not in client.session
    assert not User.objects.filter(username="ida").exists()

    provider.troubles = {}
    settings.MASKGOV_ANSWER_SECONDS = 15
    assert sign_on().context["user"].roles == ["officer"]


def test_passwords_can_be_used_while_the_provider_is_down(sign_on, client):
    assert "did not answer" in sign_on(f"http://127.0.0.1:{free_port()}").text
    assert 'type="password"' in client.get("/accounts/login/").text


def test_saying_no_at_the_provider_leads_back_to_the_log_in(sign_on, client):
    page = sign_on(action="deny")
    assert "/accounts/login/" in page.text + page.request["PATH_INFO"]
    assert "_auth_user_id" not in client.session


def test_a_malformed_address_neither_bars_a_user_nor_keeps_their_roles(sign_on, provider, client):
    odd = {"preferred_username": "ida", "name": "Ida Quill", "email": "ida at the shop"}
    provider.put_user("1", **odd, groups=["privacy"])
    user = sign_on().context["user"]
    assert (user.full_name, user.email, user.roles) == ("Ida Quill", "", ["officer"])
    client.logout()
    provider.put_user("1", **odd, groups=[])
    assert "None of your groups" in sign_on().text
    assert User.objects.get(username="ida").roles == []


def test_a_name_that_maskgov_cannot_use_is_refused_and_recorded(sign_on, provider):
    provider.put_user("1", preferred_username="Ida <Quill>", groups=["privacy"])
    assert "preferred_username" in sign_on().text
    assert AuditEvent.objects.filter(action="user.login_failed").count() == 1
