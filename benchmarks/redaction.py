"""Recall, precision and speed: python -m benchmarks.redaction [LABELLED.jsonl[.gz]] [--prose FILE.csv COLUMN]

Each labelled line is {"text": …, "spans": [{"type": …, "start": …, "end": …}]}, with Presidio's type names.
MASKGOV_NER_MODEL adds the model.
"""

# ruff: noqa: E402
import argparse
import os
import time
from collections import Counter

# Polars reads these when it is imported.
os.environ |= {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "DJANGO_SETTINGS_MODULE": "tests.settings"}
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import polars as pl

from masking.context import Context, Resources
from masking.detectors import BY_DEFAULT, IN_TEXT
from masking.keys import KeyMaterial
from masking.step import MaskingStep
from masking.techniques.redact import RedactOptions, redact
from rules.inspection.name_model.finder import ModelFinder
from rules.inspection.name_model.loading import configured_model

TYPES = {
    "PERSON": "PERSON_NAME",
    "STREET_ADDRESS": "STREET_ADDRESS",
    "EMAIL_ADDRESS": "EMAIL_ADDRESS",
    "PHONE_NUMBER": "PHONE_NUMBER",
    "CREDIT_CARD": "CREDIT_CARD_NUMBER",
    "IBAN_CODE": "IBAN_CODE",
    "US_SSN": "US_SOCIAL_SECURITY_NUMBER",
    "IP_ADDRESS": "IP_ADDRESS",
}
NOTE = (
    "The customer called on Monday about order {n}, which had not arrived although it was paid for three weeks ago. "
    "We checked with the warehouse and found that the parcel had gone back to the depot. Ida Quill will send another "
    "and refund the postage of $12.50. Call back on (617) 555-01{last:02} or write to ida{n}@northmail.test by Friday."
)


def context() -> Context:
    model = configured_model()
    return Context(KeyMaterial(bytes(32)), resources=Resources(find_entities=model and ModelFinder(model)))


def quality(path: str) -> None:
    """A span counts if all its letters and digits are hidden. Precision is of the hidden letters and digits."""
    records = pl.read_ndjson(path)
    labelled = {span["type"] for spans in records["spans"] for span in spans}
    info_types = [name for kind, name in TYPES.items() if kind in labelled]  # any other finding would count as wrong
    done = redact(records["text"], RedactOptions(info_types=info_types, char="\x7f"), context())
    wanted, hidden, covered, rightly = Counter(), Counter(), 0, 0
    for record, result in zip(records.to_dicts(), done.texts, strict=True):
        signs = {at for at, sign in enumerate(record["text"]) if sign.isalnum()}
        cover = {at for at in signs if result[at] == "\x7f"}
        places = [(span["type"], signs & set(range(span["start"], span["end"]))) for span in record["spans"]]
        wanted.update(kind for kind, _ in places if kind in TYPES)
        hidden.update(kind for kind, span in places if kind in TYPES and span <= cover)
        covered, rightly = covered + len(cover), rightly + len(cover & set().union(*(span for _, span in places)))
    print(f"recall {hidden.total() / wanted.total():.3f}, precision {rightly / covered:.3f}")
    print(", ".join(f"{kind} {hidden[kind]}/{count}" for kind, count in wanted.most_common()))


def speed(prose: pl.Series) -> None:
    patterns = [name for name in BY_DEFAULT if not IN_TEXT[name].search]
    common = [name for name in TYPES.values() if name in patterns]
    choices = {
        f"{len(common)} common pattern types": common,
        f"all {len(patterns)} usual pattern types": patterns,
        "the common ones, names and addresses": list(TYPES.values()),
        "all usual types": [],
    }
    size = 2e4 if configured_model() else 8e6
    repeats = range(int(size / prose.str.len_bytes().sum()) + 1)
    texts = pl.concat([prose + f" ({number})" for number in repeats], rechunk=True)  # equal texts are redacted once
    texts = texts.filter(texts.str.len_bytes().cum_sum() <= size)
    for label, info_types in choices.items():
        step, times = MaskingStep.parse({"technique": "redact", "info_types": info_types}), []
        for _ in range(3):
            start = time.process_time()
            results = step.apply(texts, context())
            times.append(time.process_time() - start)
        hidden = (
            results.str.count_matches("#").sum() - texts.str.count_matches("#").sum()
        ) / texts.str.len_chars().sum()
        print(f"{label}: {texts.str.len_bytes().sum() / 1e6 / sorted(times)[1]:.3g} MB a second; {hidden:.2%} hidden")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("labelled", nargs="?")
    parser.add_argument("--prose", nargs=2, metavar=("FILE", "COLUMN"))
    given = parser.parse_args()
    if given.labelled:
        quality(given.labelled)
    elif given.prose:
        speed(pl.read_csv(given.prose[0], infer_schema=False)[given.prose[1]].drop_nulls())
    else:
        speed(pl.Series([NOTE.format(n=100_000 + n, last=n % 100) for n in range(1000)]))
