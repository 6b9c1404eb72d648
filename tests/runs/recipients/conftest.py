from types import SimpleNamespace

import pytest

from tests.support.sqlite import SqliteFile

PEOPLE = "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT); INSERT INTO person VALUES (1001, 'ida@post.org')"
RULES = {"person": {"id": "key", "email": "email"}}


@pytest.fixture
def laptop(world, api_as):
    """A job that names dana, with a standing approval and one copy in a SQLite file. eli is a recipient too."""
    dana, eli = (world.user(name, "recipient") for name in ("dana", "eli"))
    source, target = SqliteFile(world, PEOPLE), SqliteFile(world)
    job = world.job(source, target, RULES, load="replace", recipients=["dana"], retention_days=7)
    run = world.perform(world.approve(world.request(job), days=30))
    assert run.state == "succeeded", run.problems
    clients = {"dana": api_as(dana), "eli": api_as(eli)}

    def call(method, path, body=None, *, who="dana", **headers):
        client = clients.get(who) or api_as(who)
        path = "/api/v1/" + path.replace("JOB", job.name)
        return getattr(client, method.lower())(path, body, content_type="application/json", headers=headers)

    def pull(of=run, **more):
        return call("POST", "my-copies/JOB/pulls/", {"run": of.pk, "destination": "dev on her laptop", **more})

    return SimpleNamespace(job=job, run=run, source=source, target=target, dana=dana, call=call, pull=pull)
