import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibonet.errors import FibonetError
from fibonet.tables import read_table, write_table

COLUMNS = {"path": {"file"}, "label": {"class"}}


def read(file):
    return list(read_table(file, COLUMNS, ["path", "label"]).rows.values())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,label\na b.png,méningiome\n", "utf-8"),
        ("path,label\r\na b.png,méningiome\r\n", "utf-8-sig"),
        ("Path;LABEL\r\na b.png;méningiome\r\n", "cp1252"),
        ("path\tlabel\r\na b.png\tméningiome\r\n", "utf-16"),
        ("My scans,,\n\nlabel , File,notes\n,,\nméningiome, a b.png \n\n", "utf-8"),
        ('sep=;\n"path";"class"\r"a b.png";"méningiome"', "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "t.csv") == [{"path": "a b.png", "label": "méningiome"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "needs a header row"),
        ("", "needs a header row"),
        ("path,label\n", "no rows"),
        ("path,label\na.png,x\nb.png,\n", "line 3: no label"),
        ("path,label\na,b.png,x\n", "line 2: more cells"),
        ("path,label,Label\na,b,c\n", "could each be the label"),
        ('path,label\na.png,"x\nb.png,y\n', "unclosed quote"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(FibonetError, match=message):
        read(tmp_path / "t.csv")


def test_formulas_are_written_as_text(tmp_path):
    write_table(tmp_path / "t.csv", ["x"], [["=1+1"], ["@a"], ["-a"], ["+A1"], ["-1"], ["+"], ["a=b"]])
    with (tmp_path / "t.csv").open() as file:
        assert [row["x"] for row in csv.DictReader(file)] == ["'=1+1", "'@a", "'-a", "'+A1", "-1", "+", "a=b"]


@given(st.text("='+-@,;\"a1é ", min_size=1, max_size=8).map(str.strip).filter(bool))
def test_names_survive_a_round_trip(tmp_path_factory, name):
    file = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(file, ["path", "label"], [[name, name]])
    assert read(file) == [{"path": name, "label": name}]
