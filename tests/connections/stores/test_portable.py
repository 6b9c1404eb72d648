import polars as pl
import pytest

from connections.catalogue import Column
from connections.stores.portable import Misfit, Portable

TYPES = {
    "smallint": {"kind": "integer", "scale": 0, "limit": 2**15},
    "bigint unsigned": {"kind": "integer", "scale": 0, "limit": 2**64},
    "numeric(5,2)": {"kind": "decimal", "scale": 2, "limit": 1000},
    "real": {"kind": "float"},
    "double precision": {"kind": "float"},
    "boolean": {"kind": "boolean"},
    "date": {"kind": "date"},
    "timestamp(0) without time zone": {"kind": "date"},
    "timestamp with time zone": {"kind": "date"},
    "time(1) without time zone": {"kind": "other"},
    "character varying(3)": {"kind": "text", "max_length": 3},
    "bytea": {"kind": "other"},
    "uuid": {"kind": "uuid"},
}


def fit(type_, value):
    return Portable.of(Column(name="c", type=type_, **TYPES[type_])).fit(pl.Series([None, value], dtype=pl.String))[1]


@pytest.mark.parametrize(
    ("type_", "value", "fitted"),
    [
        ("smallint", " -32768 ", "-32768"),
        ("smallint", "12.00", "12"),
        ("smallint", "t", "1"),
        ("smallint", "", None),
        ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
        ("numeric(5,2)", "999.990", "999.990"),
        ("numeric(5,2)", "1e-2", "0.01"),
        ("double precision", "0.30000000000000004", "0.30000000000000004"),
        ("boolean", "Yes", "t"),
        ("date", "2024-03-17 00:00:00", "2024-03-17"),
        ("date", "17.03.2024", "2024-03-17"),
        ("timestamp(0) without time zone", "2024-03-17T09:30Z", "2024-03-17 09:30:00"),
        ("timestamp with time zone", "2024-03-17 00:30:00.50+02:00", "2024-03-16 22:30:00.5+00"),
        ("character varying(3)", "é  ", "é  "),
        ("bytea", "ab", "\\x6162"),
    ],
)
def test_what_fits(type_, value, fitted):
    assert fit(type_, value) == fitted


@pytest.mark.parametrize(
    ("type_", "value", "cause"),
    [
        ("smallint", "32768", "outside"),
        ("bigint unsigned", "-1", "outside"),
        ("smallint", "1.5", "rounded"),
        ("smallint", "1,5", "no number"),
        ("numeric(5,2)", "0.001", "rounded"),
        ("numeric(5,2)", "1000", "too large"),
        ("real", "16777217", "rounded"),
        ("double precision", "9007199254740993", "rounded"),
        ("boolean", "2", "no true or false"),
        ("date", "2024-03-17 09:30", "cut off"),
        ("date", "01/02/2024", "Write dates like"),
        ("date", "2024-02-30", "no date"),
        ("timestamp(0) without time zone", "2024-03-17 09:30:00.5", "rounded"),
        ("timestamp(0) without time zone", "2024-03-17 09:30:00+02", "time zone"),
        ("time(1) without time zone", "09:30:00.25", "rounded"),
        ("character varying(3)", "abc ", "more than 3"),
        ("uuid", "5d0c", "no UUID"),
    ],
)
def test_nothing_is_cut_rounded_or_guessed(type_, value, cause):
    with pytest.raises(Misfit, match=cause):
        fit(type_, value)
