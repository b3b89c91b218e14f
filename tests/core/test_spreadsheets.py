"""The one CSV reader, and the decoding under it."""

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_lines, read_text
from hpcbench.core.spreadsheets import CsvFile

ROW = {"kernel": "dot", "speedup": "1.5"}


def read(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    table = CsvFile(path, ROW)
    return table.columns, [(int(place.rpartition(":")[2]), row) for place, row in table.rows("speedup")]


@pytest.mark.parametrize(
    ("text", "line", "others"),
    [
        ("kernel,speedup\ndot,1.5", 2, {}),
        ('"Kernel";"Speedup"\n"dot";"1,5"\n', 2, {}),
        ("kernel|speedup\ndot|1.5\n", 2, {}),
        ("\tkernel\tspeedup\n0\tdot\t1.5\n", 2, {"": "0"}),
        ("Results, by kernel; final\n;\nkernel;speedup\n;\ndot;1,5\n", 5, {}),
        ("kernel;speedup;time, ms\ndot;1,5;2,5\n", 2, {"time, ms": "2,5"}),
        ('kernel,speedup,"a;b"\ndot,1.5,"x;\ny;"\n', 2, {"a;b": "x;\ny;"}),
        ("kernel,speedup,it's,Ann's\ndot,1.5,a,b\n", 2, {"it's": "a", "ann's": "b"}),
        ("kernel,speedup,max |error|\ndot,1.5,0\n", 2, {"max |error|": "0"}),
        ("kernel,speedup,time (ms; median)\ndot,1.5,2\n", 2, {"time (ms; median)": "2"}),
        ("kernel\tspeedup\ta;b;c\ndot\t1.5\tx\n", 2, {"a;b;c": "x"}),
        ('"kernel; speedup; of May"\nkernel,speedup\ndot,1.5\n', 3, {}),
    ],
)
def test_the_header_gives_the_delimiter(tmp_path, text, line, others):
    assert read(tmp_path, text)[1] == [(line, ROW | others)]


@pytest.mark.parametrize(("text", "columns"), [("", []), ("kernel\n", ["kernel"]), ('"kernel"\n', ["kernel"])])
def test_a_file_with_no_delimiter_has_at_most_one_column(tmp_path, text, columns):
    assert read(tmp_path, text) == (columns, [])


def test_a_comma_beside_points_is_not_taken_for_a_decimal_one(tmp_path):
    _, rows = read(tmp_path, "kernel;speedup\ndot;1,500\ngemm;2.5\n")
    assert [row["speedup"] for _, row in rows] == ["1,500", "2.5"]


@pytest.mark.parametrize(
    ("data", "line"), [(b"a\nb\n\xe9\n", 3), ("a\nb".encode("utf-16-le"), 1), ("a\nb".encode("utf-16")[:-1], 2)]
)
def test_bytes_that_are_no_text_get_one_error(tmp_path, data, line):
    (path := tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(UserError, match=f"a.txt:{line}: not UTF-8 text. Save the file as UTF-8"):
        read_text(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_lines_come_as_utf_8_without_the_byte_order_mark(tmp_path, encoding):
    (path := tmp_path / "a.jsonl").write_bytes("\ufeffé\r\n\r\nb".encode(encoding))
    assert list(read_lines(path, 100)) == [(1, "é".encode()), (3, b"b")]
