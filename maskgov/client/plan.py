"""Checks a policy file against a database's structure, as a pull request's check does."""

import gc
import sys
import traceback
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

_HAS_PROBLEMS = 1
_NO_VERDICT = 2


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It exits with 0 if the policy fits, 1 if it has problems, and 2 if it could not be checked."
    parser.add_argument("policy", type=Path)
    parser.add_argument("--source", required=True, metavar="URL", help="a database, which may be empty")
    parser.add_argument("--job", action="append", default=[], help="check only this job; may repeat")
    parser.add_argument("--ruleset", action="append", default=[], help="check only this ruleset; may repeat")
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=VALUE", help="may repeat; @FILE reads YAML"
    )
    parser.add_argument("--write", action="store_true", help="add the proposed lines to the file")


def handle(options: dict[str, Any]) -> None:
    try:
        status = _status_of(options)
    except Exception as error:  # Python would exit with 1, which blames the policy
        traceback.print_tb(error.__traceback__)
        print(f"The check failed unexpectedly ({type(error).__name__}).", file=sys.stderr)
        status = _NO_VERDICT
    if status:
        sys.exit(status)


def _status_of(options: dict[str, Any]) -> int:
    gc.disable()  # importing makes no garbage, and looking for some takes a tenth of the command's time
    try:
        from maskgov.policy_check.command import check_policy
        from maskgov.policy_check.policy_file import CannotCheck
    finally:
        gc.freeze()
        gc.enable()
    try:
        fits = check_policy(
            options["policy"],
            options["source"],
            jobs=options["job"],
            rulesets=options["ruleset"],
            parameters=options["param"],
            write=options["write"],
        )
    except CannotCheck as trouble:
        print(trouble, file=sys.stderr)
        return _NO_VERDICT
    return 0 if fits else _HAS_PROBLEMS
