"""A stream, worked on in the test's own process."""

import threading

from runs.lifecycle import run_requests
from runs.models import Run, State
from runs.workers.streams import follower
from tests.support.servers import wait_for


class Live:
    """`fresh` gives an empty target, and `content` what a target holds, in a form that can be compared."""

    def __init__(self, world, source, target, rules, *, fresh, content, days=None, **options):
        self.world, self.source, self.target, self._fresh, self._content = world, source, target, fresh, content
        self.job = world.job(source, target, rules, **{"follow": {}} | options)
        self.options = {name: value for name, value in options.items() if name != "follow"}
        self.start(world.request(self.job), days)

    def start(self, run, days=None):
        self.run = self.world.perform(self.world.approve(run, days=days))
        assert (run.state, run.is_following) == (State.RUNNING, True), run.problems
        assert follower.claim_stream(run.pk)

    def look(self):
        self.run.refresh_from_db()
        return self.run

    def catch_up(self):
        """Waits until the target equals a fresh copy under the run's plan."""
        fresh, plan = self._fresh(), self.run.plan.content
        rules = {
            table.name: "empty"
            if table.empty
            else {n: h.as_written() for n, h in table.treatments.items() if not h.follows}
            for table in plan.tables
        }
        self.world.mask(self.source, fresh, rules, **self.options)
        wanted = self._content(fresh)
        wait_for(lambda: self.look().problems or self._content(self.target) == wanted, 30)
        assert self.run.problems == []

    def paused(self):
        return "\n".join(wait_for(lambda: self.look().problems, 30))

    def next_request(self):
        return wait_for(lambda: Run.objects.filter(job=self.job, state=State.PENDING_APPROVAL).first(), 30)

    def cancel(self):
        run_requests.cancel_run(actor=self.world.engineer, run=self.run, comment="")
        return self.ended()

    def ended(self):
        wait_for(lambda: self.look().stream.released_at and not self.run.is_under_way, 30)
        return self.run.state


ALTERATIONS = {
    "ALTER TABLE tag ADD phone text; UPDATE tag SET phone = '555-0142'": "tag.phone",
    "ALTER TABLE tag DROP word; UPDATE tag SET last = 'y'": "tag.word",
    "ALTER TABLE tag RENAME COLUMN word TO phone; UPDATE tag SET phone = '555-0142'": "tag.phone",
    "ALTER TABLE tag RENAME TO label; UPDATE label SET word = '555-0142'": "label",
    "UPDATE tag SET last = 'y'; DROP TABLE tag": "tag",
}
TAGS = """CREATE TABLE tag (id int PRIMARY KEY, word text, last text); CREATE TABLE other (id int PRIMARY KEY);
INSERT INTO tag VALUES (1, 'a', 'z');"""


def just_before(monkeypatch, feed, method, action):
    """Once, in the stream's own thread."""
    real, waiting = getattr(feed, method), [action]

    def late(*arguments):
        if waiting and threading.current_thread() is not threading.main_thread() and Run.objects.following().exists():
            waiting.pop()()
        return real(*arguments)

    monkeypatch.setattr(feed, method, late)
