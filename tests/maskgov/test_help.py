import re


def test_help_lists_only_maskgovs_commands_and_says_what_each_does(install):
    said = install().manage("help").stdout
    names = re.findall(r"^  (\w+)  +[A-Z]", said, re.MULTILINE)
    assert {"adduser", "apply", "run", "serve", "verify_audit"} <= set(names)
    assert not {"flush", "dumpdata", "shell", "migrate", "createsuperuser", "changepassword"} & set(said.split())
