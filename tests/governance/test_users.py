import pytest
from django.test import Client

from governance.errors import Forbidden, Refusal
from governance.models import AuditEvent, Token
from governance.services import save_user
from governance.signin.tokens import issue_token, revoke_token


def test_an_admin_gives_roles_to_others_but_not_to_themselves(world):
    admin = world.user("admin")
    assert save_user(actor=admin, username="engineer", roles=["officer"]).roles == ["officer"]
    with pytest.raises(Forbidden, match="your own roles"):
        save_user(actor=admin, username="admin", roles=["admin", "officer"])


def test_a_weak_password_is_refused(world):
    with pytest.raises(Refusal, match="too short"):
        save_user(actor=None, username="ida", roles=[], password="short")


def test_a_token_is_stored_hashed_and_works_until_it_is_revoked(world):
    token, text = issue_token(user=world.engineer, name="ci")
    client = Client(headers={"Authorization": f"Token {text}"})
    assert text not in str([*Token.objects.values(), *AuditEvent.objects.values()])
    assert client.get("/api/v1/policy/").status_code == 200
    with pytest.raises(Forbidden):
        revoke_token(actor=world.user("admin"), token=token)
    revoke_token(actor=world.engineer, token=token)
    assert client.get("/api/v1/policy/").status_code == 401


def test_switching_a_user_off_closes_every_door(world, api_as, web_as):
    api, web = api_as("engineer"), web_as("engineer")
    save_user(actor=None, username="engineer", roles=["engineer"], is_active=False)
    assert (api.get("/api/v1/policy/").status_code, web.get("/admin/").status_code) == (401, 302)


def test_changing_ones_password_is_audited(world, web_as):
    client = web_as(save_user(actor=None, username="ida", roles=[], password="correct-horse-battery"))
    client.post(
        "/admin/password_change/",
        {
            "old_password": "correct-horse-battery",
            **dict.fromkeys(["new_password1", "new_password2"], "another-long-one"),
        },
    )
    assert AuditEvent.objects.first().action == "user.password_changed"
