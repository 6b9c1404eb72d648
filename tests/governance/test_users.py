import io

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from governance.errors import Forbidden, Refusal
from governance.models import AuditEvent, Token, User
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
        revoke_token(actor=world.officer, token=token)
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


@pytest.mark.parametrize("changes", [[{"is_active": False}, {"is_active": True}], [{"password": "another-long-one"}]])
def test_switching_off_or_a_reset_ends_sessions_and_tokens_for_good(world, api_as, web_as, changes):
    api, web, admin = api_as("engineer"), web_as("engineer"), api_as("admin")

    def doors_after(*changes):
        for change in changes:
            body = {"username": "engineer", "roles": ["engineer"], **change}
            assert admin.put("/api/v1/users/engineer/", body, "application/json").status_code == 200
        return api.get("/api/v1/policy/").status_code, web.get("/admin/").status_code

    assert doors_after({"full_name": "Ida Quill"}) == (200, 200)
    assert doors_after(*changes) == (401, 302)
    assert AuditEvent.objects.get(action="token.revoked").actor == "admin"
    assert web_as("engineer").get("/admin/").status_code == 200


def test_a_user_whom_an_older_release_switched_off_gets_nothing_back(world, api_as, web_as):
    api, web = api_as("engineer"), web_as("engineer")
    User.objects.filter(username="engineer").update(is_active=False)
    save_user(actor=None, username="engineer", roles=["engineer"])
    assert (api.get("/api/v1/policy/").status_code, web.get("/admin/").status_code) == (401, 302)


def test_an_admin_sees_and_revokes_anothers_tokens(world, api_as, web_as):
    first, second = (issue_token(user=world.engineer, name=name)[0] for name in ("nightly", "laptop"))
    api, web, page = api_as("admin"), web_as("admin"), f"/admin/governance/user/{world.engineer.pk}"
    listed = api.get("/api/v1/users/engineer/tokens/").json()["results"]
    assert [(token["name"], "token" in token) for token in listed] == [("laptop", False), ("nightly", False)]
    assert api_as("officer").delete(f"/api/v1/tokens/{first.pk}/").status_code == 404
    assert api.delete(f"/api/v1/tokens/{first.pk}/").status_code == 204
    assert "Revoke laptop" in web.get(f"{page}/change/").text
    for said in ("Revoked the token laptop", "revoked already"):
        assert said in web.post(f"{page}/revoke/", {"token": second.public_id}, follow=True).text
    assert not world.engineer.tokens.exists()


def test_no_door_adds_a_user_without_a_password(world, api_as, web_as, monkeypatch):
    ida = {"username": "ida", "roles": ["officer"]}
    assert "needs a password" in web_as("admin").post("/admin/governance/user/add/", ida).text
    assert "needs a password" in api_as("admin").post("/api/v1/users/", ida, "application/json").text
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    with pytest.raises(CommandError, match="no password"):
        call_command("adduser", "ida", "--role=officer", "--password-stdin")
    assert not User.objects.filter(username="ida").exists()


def test_reloading_the_page_of_a_new_token_makes_no_second(world, web_as):
    client, page = web_as("engineer"), "/admin/governance/token/add/"

    def filled_in():
        return {"name": "ci", "days": 7, "form_id": client.get(page).context["adminform"].form["form_id"].value()}

    form = filled_in()
    assert "Copy this token now" in client.post(page, form).text
    assert "made the token ci already" in client.post(page, form, follow=True).text
    assert Token.objects.count() == 1
    assert "Copy this token now" in client.post(page, filled_in()).text
