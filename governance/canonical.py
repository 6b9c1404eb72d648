"""Writes JSON in the canonical form from which digests and signatures are made."""

import json


def canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
