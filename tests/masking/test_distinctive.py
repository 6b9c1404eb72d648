import polars as pl
import pytest

from masking.distinctive import emails_in, number_endings, numbers_in, with_embedded


@pytest.mark.parametrize(
    "text",
    [
        "write to Ida.Quill@Northmail.org.",
        "/avatars/user-ida.quill@northmail.org.png",
        "<ida.quill@northmail.org>",
        "'ida.quill@northmail.org':3",
        '{"a": "line\\nida.quill@northmail.org"}',
        "https://x.test/?to=ida.quill%40northmail.org&x=1",
    ],
)
def test_an_address_is_found_wherever_it_stands(text):
    assert "ida.quill@northmail.org" in with_embedded(emails_in(pl.Series([text, None])))


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("(617) 555-0142", "ring 617.555.0142 2024 times"),
        ("+1 617 555 0142", "tel:6175550142"),
        ("617-555-0142 x12", "+16175550142"),
        ("+33 6 12 34 56 78", "au 06.12.34.56.78 svp"),
        ("+1.6175550142", "+1.6175550142"),
        ("617-555-0142 / 617-555-0199", "call 617\u2011555\u20110142"),
        ("529-41-8836", '{"ssn": 529418836}'),
        ("4111111111111234", "card 4111 1111 1111 1234, on 2024-03-01"),
    ],
)
def test_a_number_is_found_however_it_is_written(stored, text):
    assert set(number_endings(pl.Series([stored]))) & set(numbers_in(pl.Series([text]))["ending"])


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-01 12:30:45+00",
        "at 12/03/2024 10:30",
        "42.36877442769",
        "192.168.100.200",
        "12345678-1234-4234-8234-123456789012",
    ],
)
def test_times_and_measurements_are_no_contact_numbers(text):
    assert numbers_in(pl.Series([text])).is_empty()
