"""Trails as Debezium writes them from Oracle."""

import json
from base64 import b64encode


def unscaled(number):
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def field(kind, name=None, **parameters):
    return {"type": kind, "optional": True} | ({"name": name, "parameters": parameters} if name else {})


def event(op, before=None, after=None, *, table="PARTY", fields=None, tx=None, key=None):
    source = {"connector": "oracle", "db": "ORCLPDB1", "schema": "HR", "table": table, "txId": tx, "ts_ms": 17 * 10**11}
    value = {"before": before, "after": after, "source": source, "op": op, "ts_ms": 17 * 10**11, "transaction": None}
    if fields:
        columns = [schema | {"field": name} for name, schema in fields.items()]
        images = [{"type": "struct", "fields": columns, "field": name} for name in ("before", "after")]
        value = {"schema": {"type": "struct", "fields": images, "name": "Envelope"}, "payload": value}
    return json.dumps({"key": key, "value": value} if key else value, ensure_ascii=False) + "\n"


def address(folder):
    return f"{folder.url}?format=debezium"


def append(folder, name, *lines):
    with (folder.path / name).open("a") as file:
        file.write("".join(lines))
