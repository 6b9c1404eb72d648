"""The checks that a copy's rows and a stream's changes must both pass."""
