import json


def canonical_json(value: object) -> str:
    """The one spelling of a value that digests and signatures are made from."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
