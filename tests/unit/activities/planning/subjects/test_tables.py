"""Profiling a table."""

import duckdb
import pytest

from towpath.activities.planning.subjects.tables import describe

PLAIN = "name,price,day\nZoë,1.5,2026-01-02\nAmir,20.25,2026-01-13\nIngrid,3,2026-02-01\n"


def facts(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return describe(tmp_path / name, "t")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.encode("cp1252"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Prices for January,,\n,,\n" + PLAIN + "\n,,\n",
        PLAIN.replace(",", ", ").replace("\n", ",\n"),
    ],
    ids=["bom", "utf-16", "cp1252", "sep", "title", "padded"],
)
def test_a_table_has_the_same_columns_however_it_was_saved(tmp_path, saved):
    found = facts(tmp_path, saved)
    assert found[0].startswith("t: 3 rows, 3 columns")
    assert found[-3:] == [
        't column "name": text, 3 distinct',
        't column "price": decimal, 3 distinct, from 1.5 to 20.25',
        't column "day": date, 3 distinct',
    ]


@pytest.mark.parametrize(
    ("content", "concern"),
    [
        ("a;b\n1,5;x\n2,25;y\n", "decimal comma"),
        ("day\n01/02/2026\n03/04/2026\n", "day or the month first"),
        ("n\n1\n2\n3\nabout 4\n", "1 values are not integer"),
        ("a,b\n1,NA\n2,x\n", "1 of 2 values are missing"),
        ("a,b\n1,x\n2,y\n3,z,extra\n", "more cells than the header"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\nx,1,2\ny,3,4\nz,5,6\n", "1 fewer names than its rows"),
        ("a,b\nx,1,2\ny,3,4\nz,5,6\n", "3 rows, 3 columns"),
        (",Age?,,,,Town?\nid,Response,Other,A,B,Response\n1,2,3,4,5,6\n", '"Age?: Other"'),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n", "may have no header"),
        (
            "Q1,Q2\nHow old are you?,Your town?\n31,Oslo\n45,Lima\n",
            "second header, but is counted as data: How old",
        ),
        ("country,n\nNA,1\nZA,2\nBW,3\n", "unless NA is a real value"),
        ("a,b,c\nx,y,1\nz,w,2\nTotal,,3\n", "1 rows are totals"),
        ("day\n01.02.2026\n", "day or the month first"),
        ("", "cannot be read"),
    ],
)
def test_what_an_analysis_could_trip_over_is_a_concern(tmp_path, content, concern):
    assert concern in "\n".join(facts(tmp_path, content))


def test_parquet_keeps_its_own_types_and_names_stay_text(tmp_path):
    duckdb.sql('select range::integer as "a""; drop", null::date as day from range(5)').write_parquet(
        str(tmp_path / "x")
    )
    found = facts(tmp_path, (tmp_path / "x").read_bytes(), "it's [a]*.parquet")
    assert (
        't column "a"; drop": integer, 5 distinct, from 0 to 4' in found
        and "every value is missing" in found[1]
    )
