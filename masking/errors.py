"""Defines the error that a technique raises."""


class Unmaskable(Exception):
    """A technique cannot mask a value safely. The message follows the column's name, and never quotes the value."""
