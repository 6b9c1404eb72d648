import base64
import gzip
import html
import json
import pickle
import zlib
from urllib.parse import parse_qsl, quote, unquote, urlencode
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from connections.catalogue import Column
from masking.context import Context
from masking.documents.decoding import decodings_of
from masking.documents.reader import EVERY_FORMAT, Documents
from masking.errors import Unmaskable
from masking.step import MaskingStep
from tests.support.masks import KEY, mask, mask_one

EMAIL = "jürgen.quill@northmail.org"
RECORD = {"email": EMAIL, "theme": "dark", "rack": "884213"}
PATHS = {"$..email": "email", "$..theme": "keep"}


def serialised(value):
    if isinstance(value, dict):
        return f"a:{len(value)}:{{{''.join(serialised(k) + serialised(v) for k, v in value.items())}}}"
    return f"i:{value};" if isinstance(value, int) else f's:{len(value.encode())}:"{value}";'


def unserialised(text):
    def read(data):
        kind, _, data = data.partition(b":")
        if kind == b"i":
            number, _, data = data.partition(b";")
            return int(number), data
        size, _, data = data.partition(b":")
        if kind == b"s":
            assert data[int(size) + 1 : int(size) + 3] == b'";'
            return data[1 : int(size) + 1].decode(), data[int(size) + 3 :]
        members, data = {}, data[1:]
        for _ in range(int(size)):
            key, data = read(data)
            members[key], data = read(data)
        return members, data[1:]

    return read(text.encode())[0]


FORMATS = {
    "json": (json.dumps, json.loads),
    "yaml": (lambda record: yaml.safe_dump(record, explicit_start=True, allow_unicode=True), yaml.safe_load),
    "php": (serialised, unserialised),
    "xml": (
        lambda record: "<user>" + "".join(f"<{k}>{v}</{k}>" for k, v in record.items()) + "</user>",
        lambda text: {node.tag: node.text for node in ElementTree.fromstring(text)},
    ),
    "hstore": (
        lambda record: ", ".join(f'"{k}"=>"{v}"' for k, v in record.items()),
        lambda text: json.loads("{" + text.replace("=>", ":") + "}"),
    ),
    "form": (urlencode, lambda text: dict(parse_qsl(text))),
}
WRAPPERS = {
    "none": (str, str),
    "base64": (lambda text: base64.b64encode(text.encode()).decode(), lambda text: base64.b64decode(text).decode()),
    "mail": (lambda text: base64.encodebytes(text.encode()).decode(), lambda text: base64.b64decode(text).decode()),
    "hex": (lambda text: text.encode().hex(), lambda text: bytes.fromhex(text).decode()),
    "gzip in base64": (
        lambda text: base64.urlsafe_b64encode(gzip.compress(text.encode())).decode().rstrip("="),
        lambda text: gzip.decompress(base64.urlsafe_b64decode(text + "==")).decode(),
    ),
    "zlib in bytes": (
        lambda text: "\\x" + zlib.compress(text.encode()).hex(),
        lambda text: zlib.decompress(bytes.fromhex(text[2:])).decode(),
    ),
    "a string in JSON": (lambda text: json.dumps([{"body": text}]), lambda text: json.loads(text)[0]["body"]),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", FORMATS)
def test_a_document_is_masked_by_its_paths_and_written_back_as_it_came(name, wrapper):
    (write, read), (wrap, unwrap) = FORMATS[name], WRAPPERS[wrapper]
    cell = wrap(write(RECORD))
    fake = mask_one("email", EMAIL)
    assert read(unwrap(mask_one("document", cell, paths=PATHS))) == RECORD | {
        "email": fake,
        "rack": mask_one("scramble", "884213"),
    }
    assert read(unwrap(mask_one("redact", cell, scope="patterns"))) == RECORD | {"email": fake}
    assert read(unwrap(mask_one("redact", cell, info_types=["EMAIL_ADDRESS"])))["email"] == "#" * len(EMAIL)


@pytest.mark.parametrize(
    ("wrap", "unwrap"), [(lambda text: quote(text, safe=""), unquote), (html.escape, html.unescape)]
)
def test_an_escaped_document_stays_escaped(wrap, unwrap):
    masked = mask_one("document", wrap(json.dumps(RECORD)), paths=PATHS)
    assert masked == wrap(unwrap(masked))
    assert json.loads(unwrap(masked))["email"] == mask_one("email", EMAIL)


def test_an_escaped_address_in_a_link_gets_its_columns_fake():
    masked = mask_one("redact", "/leave?who=ida%40northmail.org&next=%2Fhome", scope="patterns")
    assert masked == f"/leave?who={quote(mask_one('email', 'ida@northmail.org'))}&next=%2Fhome"


@pytest.mark.parametrize(("technique", "empty"), [("document", "a:0:{}"), ("document", "[]"), ("json", "{}")])
def test_a_document_without_parts_stays(technique, empty):
    assert mask_one(technique, empty, paths=PATHS) == empty


def test_a_list_is_masked_entry_by_entry():
    fakes = mask("email", ["ida@northmail.org", "osric@northmail.org"])
    assert mask_one("document", "ida@northmail.org; osric@northmail.org", paths={"$[*]": "email"}) == "; ".join(fakes)


@pytest.mark.parametrize("technique", ["json", "document", "redact"])
def test_personal_keys_are_masked_and_stay_apart(technique):
    keys = ["ida@northmail.org", "osric@northmail.org", "+16175550142", "theme", "6175550142"]
    masked = list(json.loads(mask_one(technique, json.dumps(dict.fromkeys(keys, 1)))))
    assert masked == [*mask("email", keys[:2]), mask_one("phone", keys[2]), *keys[3:]]


def test_a_key_tells_the_detectors_what_its_value_is():
    masked = mask_one("redact", serialised({"password": "opensesa", "theme": "opensesa"}))
    assert unserialised(masked) == {"password": "########", "theme": "opensesa"}


def test_yaml_keeps_its_types_tags_and_layout():
    text = "--- !ruby/hash:Params\n:name: Ida Quill # ida@northmail.org\n:count: 4\n:zip: '02155'\n:none:\n"
    masked = mask_one("document", text, paths={"$.name": "full_name", "$.count": "keep"})
    name, email, code = (
        mask_one("full_name", "Ida Quill"),
        mask_one("email", "ida@northmail.org"),
        mask_one("scramble", "02155"),
    )
    assert masked == f"--- !ruby/hash:Params\n:name: {name} # {email}\n:count: 4\n:zip: '{code}'\n:none:\n"


def test_a_pickle_is_redacted_as_bytes_and_still_loads():
    cell = base64.b64encode(pickle.dumps({"email": "ida.quill@northmail.org", "n": 3})).decode()
    loaded = pickle.loads(base64.b64decode(mask_one("redact", cell, scope="patterns")))
    assert loaded["n"] == 3
    assert "northmail" not in loaded["email"]


def test_an_encoded_run_inside_a_text_is_redacted():
    payload = base64.urlsafe_b64encode(zlib.compress(json.dumps(RECORD).encode())).decode().rstrip("=")
    start, masked, end = mask_one("redact", f"session .{payload}:1t5xQz", scope="patterns").replace(":", ".").split(".")
    assert (start, end) == ("session ", "1t5xQz")
    assert json.loads(zlib.decompress(base64.urlsafe_b64decode(masked + "==")))["email"] == mask_one("email", EMAIL)


texts = st.text(st.characters(blacklist_categories=["Cs"], blacklist_characters="\0"), max_size=30)
records = st.recursive(
    texts | st.integers(0, 10**9), lambda inner: st.dictionaries(texts, inner, max_size=3), max_leaves=8
)


@pytest.mark.parametrize("name", ["json", "yaml", "php"])
@given(st.dictionaries(st.sampled_from("abc"), records, min_size=1), texts)
def test_any_text_can_be_written_into_any_document(name, record, value):
    write, read = FORMATS[name]
    masked = mask_one(
        "document", write(record | {"x": "old"}), paths={"$": "keep", "$.x": {"technique": "constant", "value": value}}
    )
    assert read(masked)["x"] == value


@given(
    st.lists(
        st.text() | st.from_regex(r'(---\s|a:1:\{|<a|\{"|\\x|"a"=>|a=b&)[\w:;"{}<>/=&, \n-]{0,30}', fullmatch=True)
    )
)
def test_what_is_not_changed_is_written_back_letter_for_letter(cells):
    documents = Documents(pl.Series(cells, dtype=pl.String), EVERY_FORMAT)
    assert documents.written(documents.leaves["text"]).to_list() == cells


def test_a_cell_that_expands_or_nests_past_the_limits_is_refused():
    bomb = "\\x" + zlib.compress(bytes(200 * 2**20), 1).hex()
    with pytest.raises(Unmaskable, match="expands to more than 128 MB"):
        mask_one("redact", bomb)
    nested = "a long enough text"
    for _ in range(14):
        nested = base64.b64encode(nested.encode()).decode()
    with pytest.raises(Unmaskable, match="more than 12 deep"):
        mask_one("redact", nested)
    with pytest.raises(Unmaskable, match="nested more than 100 deep"):
        mask_one("redact", "a:1:{i:0;" * 200 + "N;" + "}" * 200)


@pytest.mark.parametrize(
    "cell",
    [
        "Ida Quill".encode("utf-16-le").join([b"\xff\xfe", b""]).hex().join(["\\x", ""]),
        "\\x" + zlib.compress(b"by Ida Quill, today", wbits=-15).hex(),
        "token_" + base64.b64encode(b"written by Ida Quill, today").decode()[:-3],
        "/reset/" + base64.urlsafe_b64encode(b"written by Ida Quill").decode() + "/done",
        json.dumps(json.dumps({"by": "Ida Quill"}).replace("I", "\\u0049")),
        "by Ida&nbsp;Qu&#105;ll".replace("&nbsp;", "%2520"),
        "\\x" + (bytes(range(128, 256)) + b"Author: Ida Quill\0" + bytes(range(128, 256))).hex(),
    ],
)
def test_a_reading_shows_the_text_however_it_is_wrapped(cell):
    assert any("Ida Quill" in text for reading in decodings_of(pl.Series([cell])) for text in reading.texts)


def in_binary(rule, *cells, width=None):
    column = Column(name="value", type="varbinary", kind="other", max_length=width)
    masked = MaskingStep.parse(rule).apply_inside(
        pl.Series(["\\x" + cell.hex() for cell in cells]), Context(KEY, column)
    )
    return [bytes.fromhex(cell[2:]) for cell in masked]


def test_a_binary_column_is_masked_as_the_text_that_it_holds():
    assert in_binary("full_name", "Jürgen Quill".encode(), b"") == [mask_one("full_name", "Jürgen Quill").encode(), b""]
    assert in_binary("key", b"AB12\0\0") == [mask_one("key", "AB12").encode() + b"\0\0"]
    [fitting] = in_binary({"technique": "redact", "scope": "patterns"}, "ééé a@bc.org".encode(), width=16)
    assert len(fitting) <= 16
    assert b"a@bc" not in fitting


@pytest.mark.parametrize("rule", ["token", "email", "document"])
def test_bytes_that_are_no_text_become_as_many_random_ones(rule):
    secret = bytes(range(200, 232))
    [masked] = in_binary(rule, secret)
    assert len(masked) == 32
    assert sum(old == new for old, new in zip(secret, masked, strict=True)) < 4
