import enum
import itertools
import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from exporter.core.points import Field, Measurement, encode

THING = Measurement(
    "thing",
    "",
    tags={"zone": "", "area": ""},
    fields={"n": Field(int, ""), "x": Field(float, ""), "text": Field(str, ""), "flag": Field(bool, "")},
)


def fields(**values):
    return [line.split(" ", 1)[1].rpartition(" ")[0] for line in encode([THING.point(1, "z", "a", **values)])]


def test_a_line_has_sorted_tags_and_nanoseconds():
    point = THING.point(1_700_000_000.25, "z", "a", n=3, x=0.5, text="hi", flag=True)
    assert encode([point], cluster="c") == [
        'thing,area=a,cluster=c,zone=z n=3i,x=0.5,text="hi",flag=true 1700000000250000000'
    ]


def test_the_declaration_fixes_the_type_whatever_the_value():
    assert fields(x=0, n=2.0) == ["x=0.0,n=2i"]
    assert fields(x=True, n=True) == ["x=1.0,n=1i"]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, None, 10**400])
def test_a_value_that_cannot_be_stored_costs_only_its_field(bad):
    assert fields(x=bad, n=bad, flag=False) == ["flag=false"]
    assert fields(x=bad, n=bad) == []


def test_integers_end_at_64_bits():
    assert fields(n=2**63 - 1) == ["n=9223372036854775807i"]
    assert fields(n=2**63) == []
    assert fields(n=2**64 - 2) == []


def test_an_absent_tag_is_left_out_and_an_empty_one_is_not():
    assert encode([THING.point(0, None, "", n=0)]) == ["thing,area=(none) n=0i 0"]


def test_an_enum_tag_is_its_value():
    kind = enum.Enum("Kind", {"FIRST": "a"}, type=str)
    assert encode([THING.point(0, kind.FIRST, None, n=0)]) == ["thing,zone=a n=0i 0"]


@pytest.mark.parametrize(("tag", "field"), [("a", "a"), ("time", "a"), ("a", "cluster"), ("_field", "a"), ("a b", "c")])
def test_names_that_some_server_refuses_cannot_be_declared(tag, field):
    with pytest.raises(ValueError, match="distinct lower-case words"):
        Measurement("m", "", tags={tag: ""}, fields={field: Field(int, "")})


def documented(text, limit):
    """The table in docs/metrics.md, character by character."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    pictures = {code: 0x2400 + code for code in range(32)} | {127: "␡"} | dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
    return text.translate(pictures)


def documented_tag(text):
    text = documented(text, 256)
    pairs = itertools.zip_longest(text, text[1:], fillvalue=" ")
    return "".join("\uff3c" if char == "\\" and after in "\\, =" else char for char, after in pairs) or "(none)"


TEXT = st.text(
    st.one_of(st.sampled_from('\\\\\\"", =\n\r\t\0#\'an1'), st.characters(exclude_categories=())), max_size=12
)


def test_any_text_reads_back_from_the_real_server(database):
    @settings(max_examples=25)
    @given(st.lists(st.tuples(TEXT, TEXT, TEXT), min_size=30, max_size=60))
    @example(
        [
            ("a\nevil value=1", "end\\", 'x"\nevil value=1'),
            ("DOMAIN\\user", "", "\\"),
            ("t" * 70_000, "\ud800", "s" * 9000),
        ]
    )
    def check(rows):
        database.query("DROP SERIES FROM /.*/")
        database.write(
            encode(THING.point(at, zone, area, text=text, n=at) for at, (zone, area, text) in enumerate(rows))
        )
        stored = sorted(database.query("SELECT * FROM /.*/ GROUP BY *"), key=lambda row: row["time"])
        assert stored == [
            {
                "_name": "thing",
                "time": at * 10**9,
                "zone": documented_tag(zone),
                "area": documented_tag(area),
                "text": documented(text, 4096),
                "n": at,
            }
            for at, (zone, area, text) in enumerate(rows)
        ]

    check()


@pytest.mark.parametrize("tags", [(), ("a", "b")])
def test_a_point_with_another_number_of_tags_is_refused(tags):
    measurement = Measurement("m", "", tags={"tag": ""}, fields={"value": Field(int, "")})
    with pytest.raises(ValueError, match="takes 1 tags"):
        encode([measurement.point(0, *tags, value=1)])
