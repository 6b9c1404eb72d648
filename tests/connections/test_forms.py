from pathlib import Path

import pytest

from connections.addresses import compose, decompose, takes_user_reference, with_user
from connections.forms import field_name
from connections.stores import STORES
from connections.stores.access import AccessPolicy

ADD = "/admin/connections/connection/add/"
FIELDS = {"setting_host": "DB.invalid", "setting_path": "shop/2", "setting_user": "ida@shop", "password": "p/w#"}


@pytest.fixture
def web(web_as):
    return web_as("engineer")


def add(web, store, **fields):
    return web.post(f"{ADD}?store={store}", {"name": "new", "role": "source", **fields})


def edit(web, connection, **changes):
    path = f"/admin/connections/connection/{connection.pk}/change/"
    shown = {field.name: field.value() or "" for field in web.get(path).context["adminform"].form}
    response = web.post(path, {name: value for name, value in (shown | changes).items() if value})
    assert response.status_code == 302, response.context["errors"]
    connection.refresh_from_db()
    return connection


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.schemes[0])
def test_each_store_is_offered_with_its_own_fields(web, store):
    assert f"role=target&amp;store={store.schemes[0]}" in web.get(f"{ADD}?role=target").text
    form = web.get(f"{ADD}?role=target&store={store.schemes[0]}").context["adminform"].form
    assert form["role"].value() == "target"
    assert set(form.fields) - {"name", "role", "address", "password", "queue"} == set(map(field_name, store.settings))
    assert (form["password"].label if "password" in form.fields else "") == store.secret_label


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.schemes[0])
def test_every_stores_address_comes_apart_and_together_again(store):
    access = AccessPolicy([Path("/")], bucket_roots=[store.example])
    address = store.parse(store.example, access)
    assert store.parse(compose(store, decompose(store, address.url)), access) == address
    if takes_user_reference(store):  # then the user must not decide who gets the password, or be needed in a plan
        assert store.parse(with_user(address.url, "other"), access).server == address.server
        assert store.describe(with_user(address.url, ""))


@pytest.mark.parametrize(("host", "place"), [("DB.invalid", "db.invalid"), ("::1", "[::1]")])
def test_fields_make_an_address_that_an_edit_leaves_alone(web, world, host, place):
    add(web, "postgresql", **FIELDS | {"setting_host": host, "setting_sslmode": "require"})
    connection = world.connection("new")
    before = connection.url, connection.sealed_password
    assert connection.url == f"postgresql://ida%40shop@{place}:5432/shop%2F2?sslmode=require"
    assert (edit(web, connection).url, connection.sealed_password) == before


def test_options_without_a_field_survive_an_edit(web, world):
    add(web, "postgresql", address="postgres://u:pw@db.invalid/a?connect_timeout=3&sslmode=allow")
    connection = edit(web, world.connection("new"), setting_path="b")
    assert connection.url == "postgresql://u@db.invalid:5432/b?connect_timeout=3&sslmode=allow"
    assert edit(web, connection, setting_sslmode="").url.endswith("/b?connect_timeout=3")
    assert connection.sealed_password


def test_a_folder_may_have_any_name(web, world):
    add(web, "any", address=f"{world.files}?separator=%09")
    folder = world.files / "50% of ü#?"
    assert edit(web, world.connection("new"), setting_path=str(folder)).url == f"{folder.as_uri()}?separator=%09"
    assert edit(web, world.connection("new")).url == f"{folder.as_uri()}?separator=%09"


def test_the_user_may_be_a_reference(web, world):
    add(web, "postgresql", **FIELDS | {"setting_user": "env:MASKGOV_SECRET_USER"})
    connection = edit(web, world.connection("new"))
    assert connection.url == "postgresql://db.invalid:5432/shop%2F2"
    assert connection.user_reference == "env:MASKGOV_SECRET_USER"
    assert edit(web, connection, setting_user="ida").url.startswith("postgresql://ida@")
    assert connection.user_reference == ""


@pytest.mark.parametrize(
    ("store", "fields", "cause"),
    [
        ("postgresql", FIELDS | {"setting_host": "db.invalid:5432/shop"}, "only the name"),
        ("postgresql", FIELDS | {"setting_user": ""}, "required"),
        ("postgresql", FIELDS | {"setting_port": "0"}, "greater than"),
        ("postgresql", {"address": "postgresql://db.invalid/a"}, "must name a user"),
        ("file", {"setting_path": "data/in"}, "starting with a slash"),
    ],
)
def test_a_slip_is_named(web, store, fields, cause):
    assert cause in str(add(web, store, **fields).context["errors"])


def test_a_store_without_a_password_says_so(web, world):
    assert "takes no password" in add(web, "any", address=str(world.files), password="x").text
