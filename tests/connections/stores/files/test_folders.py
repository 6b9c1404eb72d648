"""Which folders can be reached, and all-or-nothing publishing."""

import itertools
import os
from pathlib import Path

import pytest

from connections.stores.files.places import folder as places
from connections.stores.files.places.base import Busy
from governance.errors import Refusal
from runs.models import State
from tests.support.world import Folder, kept

RULES = {"a.csv": kept("n")}


@pytest.mark.parametrize("path", ["..", "../elsewhere", "link"])
def test_a_folder_outside_the_roots_is_refused(world, tmp_path, path):
    (world.files / "link").symlink_to(tmp_path)
    with pytest.raises(Refusal, match="MASKGOV_FILE_ROOTS"):
        world.apply(connections=[{"name": "c", "role": "source", "url": f"{world.files.as_uri()}/{path}"}])


def test_maskgovs_own_files_are_refused_even_inside_a_root(world, settings):
    settings.MASKGOV_FILE_ROOTS = [settings.MASKGOV_HOME.parent]
    with pytest.raises(Refusal, match="maskgov's own files"):
        world.apply(connections=[{"name": "c", "role": "source", "url": (settings.MASKGOV_HOME / "keys").as_uri()}])


def test_a_link_to_a_file_outside_the_source_is_refused(world, tmp_path):
    source = world.folder()
    (tmp_path / "private.csv").write_text("n\n1\n")
    (source.path / "a.csv").symlink_to(tmp_path / "private.csv")
    assert "a.csv is a link" in world.refusal(source, world.folder(), RULES)


@pytest.mark.parametrize("place", ["alias", "source/inside", "."])
def test_a_target_that_overlaps_the_source_is_refused(world, place):
    source = Folder(world.files / "source", {"a.csv": "n\n1\n"})
    (world.files / "alias").symlink_to(source.path)
    assert "A source is never written" in world.refusal(source, str(world.files / place), RULES, load="replace")


def test_a_link_in_the_target_does_not_lead_a_write_into_the_source(world):
    source, target = world.folder({"in/a.csv": "n\n1\n"}), world.folder()
    (target.path / "in").symlink_to(source.path / "in")
    assert "in the way of in/a.csv" in world.refusal(source, target, {"in/a.csv": kept("n")}, load="replace")


def test_replace_swaps_the_planned_files_only(world):
    source, target = world.folder({"a.csv": "n\n1\n"}), world.folder({"a.csv": "old", "other.csv": "ours"})
    assert "already has a.csv" in world.refusal(source, target, RULES)
    world.mask(source, target, RULES, load="replace")
    assert target.contents() == {"a.csv": b"n\n1\n", "other.csv": b"ours"}


def test_a_missing_target_folder_is_made_only_by_a_run_that_succeeds(world):
    source, target = world.folder({"a.csv": "n\n1\n1\n2,3\n"}), world.files / "new"
    job = world.job(source, str(target), RULES)
    assert world.attempt(job).state == State.FAILED
    assert not target.exists()
    source.write("a.csv", "n\n1\n")
    assert world.attempt(job).state == State.SUCCEEDED


def test_a_new_file_stops_the_run(world):
    source = world.folder({"a.csv": "n\n1\n"})
    job = world.job(source, world.folder(), RULES)
    run = world.approve(world.request(job))
    source.write("b.csv", "ssn\n1\n")
    assert "table b.csv is new" in world.perform(run).problems[0]
    with pytest.raises(Refusal, match=r"b\.csv has no rule for ssn"):
        world.request(job)


def test_two_writers_cannot_hold_one_folder(tmp_path):
    with places.Folder(tmp_path).held(), pytest.raises(Busy), places.Folder(tmp_path).held():
        pass


def test_a_kill_at_any_step_of_publishing_leaves_all_old_or_all_new(tmp_path):
    old = {"a.csv": b"old a", "c.csv": b"old c"}
    new = {"a.csv": b"new", "in": False, "in/b.csv": b"new", "c.csv": b"new"}
    outcomes = []
    for last_step in itertools.count():
        folder = Folder(tmp_path / str(last_step), old)
        place = places.Folder(folder.path)
        staging = place.staging()
        for name in ("a.csv", "in/b.csv", "c.csv"):
            with staging.create(name) as file:
                file.write(b"new")
        receipt, finished = staging.receipt(), _publish_until(staging, last_step)
        with place.staged():
            outcomes.append(place.is_published(receipt))
        assert folder.contents() == (new if outcomes[-1] else old)
        if finished:
            break
    assert outcomes.count(False) > 6
    assert outcomes[-2:] == [True, True]


class _Killed(BaseException):
    pass


def _publish_until(staging, last_step):
    """Outside `staged`, nothing clears up after the error: just as after a kill."""
    steps = itertools.count()

    def dying(real):
        def step(*arguments):
            if next(steps) == last_step:
                raise _Killed
            return real(*arguments)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((Path, "rename"), (Path, "unlink"), (os, "fsync")):
            patch.setattr(owner, name, dying(getattr(owner, name)))
        try:
            staging.publish()
        except _Killed:
            return False
    return True
