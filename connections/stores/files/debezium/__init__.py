"""Trails: changes as files of JSON Lines in Debezium's envelope, in any folder or bucket."""
