"""The speed of the model in MASKGOV_NER_MODEL: python -m benchmarks.name_model FILE [COLUMN]

FILE is a CSV file, or has a JSON object on each line. COLUMN holds the prose, and is `text` by default.
"""

import argparse
import time

from benchmarks.redaction import context  # first, since it limits Polars to one core

# isort: split
import polars as pl

from masking.step import MaskingStep
from rules.inspection.name_model.loading import configured_model
from rules.inspection.name_model.passages import passages_in


def speed(prose: pl.Series) -> None:
    model = configured_model()
    if not model:
        raise SystemExit("Set MASKGOV_NER_MODEL.")
    step = MaskingStep.parse({"technique": "redact"})
    step.apply(pl.Series(["Ida Quill makes the model load."]), context())
    start = time.process_time()
    step.apply(prose, context())
    seconds = time.process_time() - start
    size = prose.str.len_bytes().sum() / 2**10
    read = passages_in(prose, ignores_case=model.ignores_case)["text"].unique().str.len_bytes().sum() / 2**10
    print(f"{size:.0f} KB in {seconds:.1f} s: {size / seconds:.1f} KB a second")
    print(f"The model read {read / size:.0%} of that, at {read / seconds:.1f} KB a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("column", nargs="?", default="text")
    given = parser.parse_args()
    frame = pl.read_csv(given.file, infer_schema=False) if given.file.endswith(".csv") else pl.read_ndjson(given.file)
    speed(frame[given.column].drop_nulls())
