"""Runs the `maskgov` command for `python -m maskgov`."""

from maskgov.cli import main

main()
