"""Checks the comments that users give with their decisions."""

from governance.errors import Refusal

LONGEST_COMMENT = 2000


def checked_comment(comment: str, *, needed_to: str = "") -> str:
    if len(comment) > LONGEST_COMMENT or "\0" in comment:
        raise Refusal(f"A comment is plain text of at most {LONGEST_COMMENT:,} characters.")
    if needed_to and not comment.strip():
        raise Refusal(f"Add a comment, to {needed_to}.")
    return comment.strip()
