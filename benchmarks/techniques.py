"""Values a second on one core, for every technique, as a Markdown table: python -m benchmarks.techniques [NAME…]"""

# ruff: noqa: E402

import os
import sys
import time

# Polars reads these when it is imported.
os.environ["POLARS_MAX_THREADS"] = "1"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import polars as pl

from masking.columns import TEXT, ColumnKind, ColumnType
from masking.context import Context
from masking.examples import TypedRow
from masking.keys import KeyMaterial
from masking.step import MaskingStep
from masking.techniques import TECHNIQUES

BATCH, ROUNDS = 100_000, 7
_NAMES = "Given{n}"
SHAPES = {
    "card": "4539 14{d2} {d4} 6467",
    "case": "5{d2}-41-{d4}",
    "date_shift": "19{d2}-0{d1}-1{e1}",
    "ein": "12-3{d2}{d4}",
    "email": "ida.quill{n}@northmail.test",
    "expression": "5{d2}-41-{d4}",
    "format": "KP-{d2}{d4}",
    "full_name": "Given{n} Family{d4}",
    "generalize": "19{d2}-0{d1}-1{e1}",
    "iban": "DE89 3704 0044 05{d2} {d4} 00",
    "ip": "203.{d1}.1{d2}.1{e1}",
    "json": '{{"email": "ida{n}@northmail.test", "theme": "dark", "pin": 1{d4}}}',
    "key": "1{d2}{d4}",
    "noise": "5{d4}.{d2}",
    "partial": "5{d2}-41-{d4}",
    "password": "5f4dcc3b5aa765d61d8327deb8{d2}{d4}",
    "phone": "(415) 5{d2}-{d4}",
    "postcode": "{d1}{d4}",
    "range": "{n}",
    "regex": "Badge B-{n}, lost on Monday",
    "sin": "1{d2} 45{d1} 2{d2}",
    "ssn": "5{d2}-41-{d4}",
    "street_address": "{d2} Mill{n} Road",
    "url": "https://shop{d2}.test/item?id={n}",
}


def values_for(name: str) -> pl.Series:
    shape = SHAPES.get(name, _NAMES)
    return pl.Series(
        [
            shape.format(n=n, d1=n % 9 + 1, e1=n // 900 % 10, d2=f"{n // 7 % 100:02}", d4=f"{n % 9973 + 1:04}")
            for n in range(BATCH)
        ]
    )


def rate(name: str) -> float:
    step, values, times = (
        MaskingStep.parse({"technique": name, **(TECHNIQUES[name].example_options or {})}),
        values_for(name),
        [],
    )
    column = ColumnType(kind=ColumnKind.JSON) if name == "json" else TEXT
    for _ in range(ROUNDS):
        start = time.process_time()
        step.apply(values, Context(KeyMaterial(bytes(32)), column, row=TypedRow({"value": values})))
        times.append(time.process_time() - start)
    return BATCH / sorted(times)[ROUNDS // 2]


if __name__ == "__main__":
    print("| Technique | Million values a second |\n|---|--:|")
    for technique in sys.argv[1:] or [name for name in TECHNIQUES if name not in ("keep", "nullify", "redact")]:
        print(f"| `{technique}` | {rate(technique) / 1e6:.2f} |", flush=True)
