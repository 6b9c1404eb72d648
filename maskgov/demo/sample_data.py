"""Writes the demo's sources: a shop as three related CSV files, a call centre's notes, and a staff database."""

import csv
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from random import Random

from masking.words import words

CUSTOMERS = 500
ORDERS = 2000
CALLS = 150
EMPLOYEES = 60
_CITIES = [("Boston", "02108"), ("Denver", "80202"), ("Omaha", "68102"), ("Portland", "04101"), ("Tucson", "85701")]
_STATES = [("MA", "02155"), ("KS", "66044"), ("OR", "97401"), ("TX", "78701")]
_BANKS = ["First Harbor", "Prairie Trust", "Cascade Mutual"]
_NOTES = [
    "Disputes a fee of $35.00. Call back on {phone}, or write to {email}.",
    "Card was declined twice abroad. Prefers {phone} after five.",
    "Wants the March statement sent again to {email}.",
    "Asked how to close a savings account. No contact details were given.",
]
_STAFF = """
CREATE TABLE employee (id INTEGER PRIMARY KEY, first_name TEXT NOT NULL, last_name TEXT NOT NULL, email TEXT UNIQUE,
    born DATE, manager INTEGER REFERENCES employee);
CREATE TABLE shift (employee INTEGER NOT NULL REFERENCES employee, weekday TEXT, hours INTEGER);
CREATE INDEX shift_by_employee ON shift (employee);
CREATE VIEW weekly_hours AS SELECT last_name, sum(hours) AS hours FROM employee JOIN shift ON employee = id GROUP BY id;
"""
_TOPICS = ["Late delivery", "Damaged parcel", "Refund", "Change of address", "Wrong size"]


def write_shop(folder: Path) -> None:
    chance = Random(7)  # noqa: S311

    def day(since: int, years: int) -> date:
        return date(since, 1, 1) + timedelta(days=chance.randrange(365 * years))

    def customer(number: int) -> dict[str, object]:
        first = chance.choice(words("first_names"))
        last = chance.choice(words("last_names"))
        city, zip_code = chance.choice(_CITIES)
        phone = f"({chance.randint(201, 989)}) 555-01{chance.randrange(100):02}"
        ssn = f"9{chance.randrange(100):02}-{chance.randint(10, 49)}-{chance.randint(1000, 9999)}"
        id_type = chance.choice(["SSN", "SSN", "DL", "PASSPORT"])
        id_format = {"SSN": "9{:02}-00-{}", "DL": "D{:02} 10 {}", "PASSPORT": "K{:02}0{}"}[id_type]
        return {
            "customer_id": 10_000 + number,
            "first_name": first,
            "last_name": last,
            "email": f"{first}.{last}{number}@mail.test".lower(),
            "phone": phone,
            "ssn": ssn,
            "id_type": id_type,
            "id_number": id_format.format(chance.randrange(100), chance.randint(1000, 9999)),
            "born": day(1950, 55),
            "street": f"{chance.randint(1, 400)} {chance.choice(words('streets'))} Street",
            "city": city,
            "zip": zip_code,
        }

    def order(number: int) -> dict[str, object]:
        placed = day(2024, 2)
        return {
            "order_id": 500_000 + number,
            "customer_id": 10_000 + chance.randrange(CUSTOMERS),
            "placed": placed,
            "shipped": placed + timedelta(days=chance.randint(1, 6)),
            "total": f"{chance.randint(500, 40_000) / 100:.2f}",
            "status": chance.choice(["paid", "paid", "paid", "returned"]),
        }

    def call(number: int) -> dict[str, object]:
        return {
            "call_id": number + 1,
            "order_id": 500_000 + chance.randrange(ORDERS),
            "topic": chance.choice(_TOPICS),
            "notes": f"Spoke to {_person(chance)}, who will call back on Monday.",
        }

    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "customers.csv", map(customer, range(CUSTOMERS)))
    _write(folder / "orders.csv", map(order, range(ORDERS)))
    _write(folder / "support_calls.csv", map(call, range(CALLS)))


def write_call_centre(folder: Path) -> None:
    chance = Random(11)  # noqa: S311

    def call(number: int) -> dict[str, object]:
        state, zip_code = chance.choice(_STATES)
        phone = chance.choice(["({}) 555-01{:02}", "{}.555.01{:02}", "{}-555-01{:02}"]).format(
            chance.randint(201, 989), number % 100
        )
        return {
            "Date": date(2025, 3, 1) + timedelta(days=number // 4),
            "Bank": chance.choice(_BANKS),
            "State": state,
            "Zip": zip_code,
            "Notes": _NOTES[number % len(_NOTES)].format(
                phone=phone, email=_person(chance).lower().replace(" ", ".") + "@mail.test"
            ),
        }

    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "calls.csv", map(call, range(CALLS)))


def write_staff(path: Path) -> None:
    chance = Random(13)  # noqa: S311
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_STAFF)
        for number in range(7000, 7000 + EMPLOYEES):
            first = chance.choice(words("first_names"))
            last = chance.choice(words("last_names"))
            born = date(1960, 1, 1) + timedelta(days=chance.randrange(365 * 45))
            manager = chance.randrange(7000, number) if number > 7000 else None
            employee = (number, first, last, f"{first}.{last}@shop.test".lower(), born.isoformat(), manager)
            database.execute("INSERT INTO employee VALUES (?, ?, ?, ?, ?, ?)", employee)
            shifts = [(number, day, chance.randint(4, 9)) for day in ("Monday", "Wednesday", "Friday")]
            database.executemany("INSERT INTO shift VALUES (?, ?, ?)", shifts)


def _person(chance: Random) -> str:
    return f"{chance.choice(words('first_names'))} {chance.choice(words('last_names'))}"


def _write(path: Path, rows: Iterable[dict[str, object]]) -> None:
    listed = list(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(listed[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(listed)
