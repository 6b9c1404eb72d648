"""Parameters, tasks, schedules and the remote command, against a real worker and scheduler."""

import os
import subprocess

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, follow, press
from tests.support.installation import MANAGE
from tests.support.receivers import smtp_server
from tests.support.servers import wait_for

PERSON = (
    "CREATE TABLE person AS SELECT n AS id, 'q' || n || '@northmail.org' AS email FROM generate_series(1001, 1050) n"
)


def set_up(site, source, target, **more):
    policy = {
        "connections": [
            {"name": "prod", "role": "source", "url": source.url},
            {"name": "qa", "role": "target", "url": target.url},
        ],
        "rulesets": [{"name": "people", "tables": {"public.person": {"id": "key", "email": "email"}}}],
    }
    site.call("engineer", "POST", "policy/", policy | more)


def test_a_new_column_is_masked_at_request_time(install, postgres):
    site, source, target = install().add_users("officer"), postgres.database(PERSON), postgres.target()
    site.add_users("engineer", options=["--preview"]).start()
    set_up(site, source, target)
    with chromium() as visitors:
        page, officer = (visitors.log_in(site.url, name) for name in ("engineer", "officer"))
        follow(page, "Create a job")
        fill(page, name="any", source="$source", target="$target", ruleset="people", load="replace", tables="$table")
        page.get_by_text("Rules chosen with each request").click()
        fill(page, mask_rule_parameter="extra")
        press(page, "Save")
        job = site.call("engineer", "GET", "jobs/any/")
        source.run("ALTER TABLE person ADD nickname text DEFAULT 'Quillfeather'")

        follow(page, "Request a run")
        for choice in ({"source": "prod"}, {"table": "public.person"}, {"target": "qa"}):
            with page.expect_navigation():
                fill(page, **choice)
        press(page, "Request a run")
        expect(page.get_by_role("alert")).to_contain_text("no rule for nickname")
        expect(page.get_by_label("Field to add")).to_have_value("public.person.nickname")
        press(page, "Add field")
        page.get_by_label("Rule for public.person.nickname").select_option("partial")
        page.get_by_role("textbox", name="Visible Last").fill("2")
        press(page, "Preview real rows")
        expect(page.locator("table.preview")).to_contain_text("##########er")
        page.get_by_text("Ask ahead of a migration").click()
        page.get_by_placeholder("Its name").fill("people")
        press(page, "Save as a task")
        press(page, "Run now")

        follow(page, "My jobs")
        follow(officer, "Home")
        follow(officer, "Run 1")
        expect(officer.get_by_text("public.person: nickname: partial (visible: 2)")).to_be_visible()
        press(officer, "Approve once")
        expect(page.get_by_role("region", name="Run 1")).to_contain_text("50 rows")
        page.get_by_role("button", name="Run again").dblclick()
        press(page, "Cancel")
        expect(page.get_by_role("region", name="Run 2")).to_contain_text("Cancelled")
        expect(page.get_by_role("region", name="Run 3")).to_have_count(0)
        assert visitors.errors == []
    assert target.column("SELECT DISTINCT nickname FROM person") == ["##########er"]
    assert site.call("engineer", "GET", "jobs/any/") == job


def test_a_schedule_fires_and_ci_waits_from_another_machine(install, postgres, tmp_path):
    source, target = postgres.database(PERSON), postgres.target()
    with smtp_server() as mailbox:
        site = install(MASKGOV_EMAIL_URL=f"smtp://127.0.0.1:{mailbox.port}").add_users("engineer")
        site.add_users("officer", options=["--email=officer@shop.test"]).start()
        job = {"name": "any", "source": "$from", "target": "qa", "ruleset": "people", "load": "replace"}
        set_up(
            site,
            source,
            target,
            jobs=[job],
            tasks=[{"name": "t", "job": "any", "parameters": {"from": "prod"}, "cron": "0 0 1 1 *"}],
        )
        due_now = (
            "from runs.models import Task; from django.utils import timezone; "
            "Task.objects.update(due_at=timezone.now())"
        )
        assert site.manage("shell", "-c", due_now).returncode == 0
        assert wait_for(lambda: mailbox.subjects_for("officer")) == ["Run 1 of any needs approval"]
    [firing] = site.call("engineer", "GET", "tasks/t/firings/")["results"]
    assert (firing["outcome"], firing["run"]) == ("waiting", 1)

    def remote(*arguments, token=site.tokens["engineer"]):
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "MASKGOV_TOKEN": token}
        command = [*MANAGE, "run", *arguments, "--wait", "--url", site.url]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    for arguments, call, status, said in [
        (["any", "--param", "from=prod"], "approve", 0, "Run 2 succeeded"),
        (["t", "--task"], "reject", 1, "Run 3: rejected"),
    ]:
        with remote(*arguments) as waiting:
            wait_for(lambda: "waiting for approval" in waiting.stdout.readline())
            run = site.call("officer", "GET", "runs/")["results"][0]
            body = {"plan_digest": run["plan_digest"]} if call == "approve" else {"comment": "No."}
            site.call("officer", "POST", f"runs/{run['id']}/{call}/", body)
            assert said in waiting.stdout.read()
        assert waiting.returncode == status
    for process, cause in [(remote("any"), "from is missing"), (remote("any", token="wrong"), "token")]:
        assert cause in process.communicate()[0]
        assert process.returncode == 1
    assert list(tmp_path.iterdir()) == []


def test_a_policy_is_applied_from_another_machine(shared_site, tmp_path):
    def apply(text, user="engineer"):
        (tmp_path / "policy.yaml").write_text(text, encoding="utf-16")
        environment = {"HOME": str(tmp_path), "MASKGOV_TOKEN": shared_site.tokens[user]}
        command = [*MANAGE, "apply", tmp_path / "policy.yaml", "--url", shared_site.url]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    policy = "rulesets: [{name: from-ci, tables: {t: {a: keep}}}]"
    assert apply(policy, "officer")[0] == 1
    assert apply(policy) == (0, "ruleset from-ci: changed\n")
    assert apply(policy.replace("keep", "kee")) == (
        1,
        "ruleset from-ci: t.a: There is no technique kee. Did you mean keep?\n",
    )
    assert apply(policy) == (0, "ruleset from-ci: unchanged\n")
    assert [path.name for path in tmp_path.iterdir()] == ["policy.yaml"]
