"""Puts into words how long the model for names is expected to take."""

from django.template.defaultfilters import filesizeformat

from governance.errors import listing
from runs.plan import ModelEstimate
from runs.review.pace import duration_in_words

_LONG_SECONDS = 3600


def model_time_in_words(estimate: ModelEstimate | None) -> list[str]:
    if not estimate:
        return []
    if estimate.seconds is None:
        return [f"The model's time could not be estimated. {estimate.unknown}"]
    text_bytes = sum(work.text_bytes for work in estimate.columns.values())
    said = [
        f"The model needs about {duration_in_words(estimate.seconds)} of one core's time. A sample suggests that it "
        f"must read {filesizeformat(estimate.read_bytes)} of {filesizeformat(text_bytes)} of text, and a model of the "
        f"size of BERT base reads about {filesizeformat(estimate.bytes_a_second)} a second."
    ]
    if estimate.seconds >= _LONG_SECONDS:
        seconds = {name: work.read_bytes // estimate.bytes_a_second for name, work in estimate.columns.items()}
        ranked = sorted(filter(seconds.get, seconds), key=lambda name: -seconds[name])
        times = (f"{name} ({duration_in_words(seconds[name])})" for name in ranked)
        said.append(
            f"That time goes to {listing(times, 5)}. To redact a column without the model, give it a template with "
            "use_model: false."
        )
    return said
