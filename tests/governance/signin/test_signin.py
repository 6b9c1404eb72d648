import base64
import time
from datetime import timedelta

import pytest
from allauth.mfa.models import Authenticator
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client
from django.utils import timezone

from governance.models import Attempts, AuditEvent, Token
from governance.services import restore_access, save_user
from governance.signin.tokens import issue_token

PASSWORD = "correct-horse-battery"


@pytest.fixture
def ida(world):
    return save_user(actor=None, username="ida", roles=["officer"], password=PASSWORD)


def log_in(password=PASSWORD, name="ida"):
    client = Client()
    client.answer = client.post("/accounts/login/", {"login": name, "password": password})
    return client


def is_in(client):
    return client.get("/admin/").status_code == 200


def code_for(secret, steps=0):
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(int(time.time()) + 30 * steps).decode()


@pytest.fixture
def secret(ida):
    client = log_in()
    client.post("/accounts/confirm/", {"password": PASSWORD})
    secret = client.get("/accounts/two-factor/on/").context["form"].secret
    assert client.post("/accounts/two-factor/on/", {"code": code_for(secret)}).status_code == 302
    return secret


def test_five_wrong_passwords_lock_a_user_out_for_a_while(ida):
    for _ in range(5):
        log_in("wrong", "IDA")
    locked = log_in()
    assert not is_in(locked)
    assert b"Too many wrong tries" in locked.answer.content
    assert AuditEvent.objects.first().action == "user.locked_out"
    Attempts.objects.update(last_at=timezone.now() - timedelta(minutes=16))
    assert is_in(log_in())


def test_a_name_that_does_not_exist_locks_alike_and_is_not_stored(world):
    answers = [log_in("wrong", "Canary").answer.content for _ in range(6)]
    assert b"Too many wrong tries" in answers[-1]
    assert "canary" not in str([*Attempts.objects.values(), *AuditEvent.objects.values()]).lower()


@pytest.mark.parametrize(
    ("page", "field"), [("/admin/password_change/", "old_password"), ("/accounts/confirm/", "password")]
)
def test_every_form_that_asks_for_the_password_counts(ida, page, field):
    client = log_in()
    for _ in range(5):
        client.post(page, {field: "wrong"})
    assert not is_in(log_in())


def test_the_admins_own_form_is_no_way_round(ida):
    client = Client()
    client.post("/admin/login/", {"username": "ida", "password": PASSWORD})
    assert not is_in(client)


def test_a_code_is_asked_for_and_works_once(secret):
    first, second, code = log_in(), log_in(), code_for(secret, 1)
    assert not is_in(first)
    for client in (first, second):
        client.post("/accounts/two-factor/code/", {"code": code})
    assert (is_in(first), is_in(second)) == (True, False)
    assert secret not in str(list(Authenticator.objects.values()))
    assert {"user.totp_set", "user.code_failed"} <= set(AuditEvent.objects.values_list("action", flat=True))


def test_wrong_codes_lock_out_although_the_password_is_right_until_an_admin_helps(world, ida, secret):
    for _ in range(5):
        log_in().post("/accounts/two-factor/code/", {"code": "nonsense"})
    (client := log_in()).post("/accounts/two-factor/code/", {"code": code_for(secret, 1)})
    assert not is_in(client)
    restore_access(actor=world.user("admin"), user=ida)
    client = log_in()
    assert not is_in(client)
    client.post("/accounts/two-factor/code/", {"code": code_for(secret, 1)})
    assert is_in(client)


def test_an_authenticator_is_removed_only_when_that_is_asked_for(ida, secret, web_as, api_as):
    web_as("admin").post(f"/admin/governance/user/{ida.pk}/restore/")
    assert api_as("admin").post("/api/v1/users/ida/restore/", {}, "application/json").status_code == 200
    assert not is_in(log_in())
    web_as("admin").post(f"/admin/governance/user/{ida.pk}/restore/", {"remove_authenticator": ""})
    assert is_in(log_in())


def test_a_second_factor_can_be_required(ida, settings):
    settings.MASKGOV_REQUIRE_TOTP = True
    assert log_in().get("/admin/").url == "/accounts/two-factor/on/"


@pytest.mark.parametrize(("field", "hours"), [("seen", 1.1), ("began", 10.1)])
def test_an_idle_or_old_session_ends(ida, field, hours):
    client = log_in()
    assert is_in(client)
    session = client.session
    session[field] -= hours * 3600
    session.save()
    assert not is_in(client)


def test_a_page_that_refreshes_itself_does_not_keep_a_session_alive(ida):
    client = log_in()
    assert is_in(client)
    session = client.session
    session["seen"] = seen = time.time() - 600
    session.save()
    client.get("/admin/", headers={"X-Background": "1"})
    assert client.session["seen"] == seen


def status_with(token):
    return Client(headers={"Authorization": f"Token {token}"}).get("/api/v1/runs/").status_code


def test_a_token_expires_and_cannot_renew_itself(world):
    token, text = issue_token(user=world.engineer, name="ci", days=1)
    made = (
        Client(headers={"Authorization": f"Token {text}"})
        .post("/api/v1/tokens/", {"name": "more", "days": 365}, "application/json")
        .json()
    )
    assert status_with(made["token"]) == 200
    assert Token.objects.get(name="more").expires_at == token.expires_at
    Token.objects.update(expires_at=timezone.now())
    assert status_with(text) == 401


def test_guessing_locks_the_token_aimed_at_and_no_other(world):
    aimed_at, other = (issue_token(user=world.engineer, name=name)[1] for name in "ab")
    assert [status_with(aimed_at[:-48] + f"{n:048}") for n in range(6)] == [401] * 5 + [429]
    assert [status_with(f"nonsense{n}") for n in range(22)] == [401] * 20 + [429] * 2
    assert (status_with(aimed_at), status_with(other)) == (429, 200)
    restore_access(actor=world.user("admin"), user=world.engineer)
    assert status_with(aimed_at) == 200


def test_pages_forbid_inline_and_foreign_code(world):
    policy = Client().get("/accounts/login/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "style-src 'self'", "form-action 'self'"} <= set(
        policy.split("; ")
    )
