"""golden.json has a hash of each scheme, checked against other programs."""

import hashlib

import pytest

from masking.password_hashes import ALL_SCHEMES
from masking.step import MaskingStep
from tests.support.masks import mask, mask_one
from tests.support.sqlite import SqliteFile


def sha1(text):
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def test_further_schemes_are_scrambled_without_the_option():
    assert not mask_one("password", "$P$B" + "x" * 30).startswith("$P$Bmaskgov")


def test_no_hash_outgrows_its_column():
    width = MaskingStep.parse({"technique": "password", "all_schemes": True}).declaration.min_width
    assert max(len(hasher(b"word")) for hasher in ALL_SCHEMES.values()) <= width
    short, usual = mask("password", ["scrypt:1$ab$cd", "$P$B" + "x" * 30], all_schemes=True, width=120)
    assert len(short) == len("scrypt:1$ab$cd")
    assert usual.startswith("$P$Bmaskgov")


@pytest.mark.parametrize("salt_rule", ["keep", "scramble"])
def test_a_salted_hash_matches_the_copys_salt(world, salt_rule):
    script = f"""CREATE TABLE users (hash text, salt text);
        INSERT INTO users VALUES ('', 'unused'), ('{sha1("a")}', 'pepper'), ('{sha1("b")}', NULL)"""
    target = SqliteFile(world)
    rules = {"hash": {"technique": "password", "salt": "salt"}, "salt": salt_rule}
    world.mask(SqliteFile(world, script), target, {"users": rules})
    rows = target.rows("SELECT hash, coalesce(salt, '') FROM users WHERE hash <> ''")
    assert [hashed == sha1(salt + sha1("masked-copy")) for hashed, salt in rows] == [True, True]
