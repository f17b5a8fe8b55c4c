import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gvarp.errors import GvarpError
from gvarp.report import heat_csv
from gvarp.report.heat_csv import read_heat, read_hosts, text_cell, write_heat, write_hosts

PLAIN = "100\n0,1,0.5,nan\n1,0.25,1,0.75\n"
VALUES = [[1, 0.5, np.nan], [0.25, 1, 0.75]]
SAVED = {
    "plain": PLAIN.encode(),
    "excel utf-8": ("\ufeff" + PLAIN.replace("100", "100,,,").replace("\n", "\r\n")).encode(),
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "tabs": PLAIN.replace(",", "\t").encode(),
    "decimal commas": b"100;;;\n0;1;0,5;nan\n1;0,25;1;0,75\n",
    "two decimals": b"100,00;;;\n0,00;1,00;0,50;\n1,00;0,25;1,00;0,75\n",
    "quoted decimal commas": b'100,,,\n0,1,"0,5",NaN\n1,"0,25",1,"0,75"\n',
    "padded and empty rows": b"\n100,,,,,\n,,,,,\n 0 , 1 , 0.5 ,,,\n\n1,0.25,1,0.75,,\n,,,,,",
    "title and header": b"sep=;\nRun 7, node A\n100\nrank;a;b;c\n0;1;0,5;#N/A\n1;0,25;1;0,75\n",
    "moved right": b",100,,,\n,0,1,0.5,\n,1,0.25,1,0.75\n",
    "percent": b"100\n0,100%,50%,\n1,25%,100%,75%\n",
    "scientific": b"1.00E+02\n0.00E+00,1.00E+00,5.00E-01,\n1.00E+00,2.50E-01,1,7.50E-01\n",
    "unordered and ragged": b"100\n1,0.25,1,0.75,\n0,1,0.5,\n",
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("heat") / "table.csv"


def test_the_written_file_is_in_rank_order_with_values_above_zero_and_up_to_one(path):
    write_heat(path, 50, [7, 2], np.array([[1e-9, 0, 1.2], [0.12345678, np.nan, 0.99999]]))
    assert path.read_text() == "50\n2,0.1235,nan,1\n7,0.0001,0.0001,1\n"


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(width=32)))
def test_values_survive_writing_and_reading(path, values):
    write_heat(path, 100, range(len(values)), values)
    heat = read_heat(path)
    np.testing.assert_allclose(heat.values, np.clip(values, 1e-4, 1), atol=5.1e-5, rtol=0)
    assert not (heat.values <= 0).any()


@pytest.mark.parametrize("way", SAVED)
def test_a_file_is_read_alike_however_it_was_saved(path, way):
    path.write_bytes(SAVED[way])
    heat = read_heat(path)
    assert (heat.resolution_ms, heat.ranks) == (100, [0, 1])
    np.testing.assert_array_equal(heat.values, VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no numbers"),
        (b"0,1,0.5\n1,1,1\n", "line 1: expected the resolution"),
        (b"0\n0,1\n", "line 1: expected the resolution"),
        (b"1.000\n0;1\n", "line 1: expected the resolution"),
        (b"100\n0,1\n0,1\n", "line 3: a second row for rank 0"),
        (b"100\n0,1\nTotal,1\n", "line 3: 'Total' is not a rank"),
        (b"100\n,1,1\n", "line 2: '' is not a rank"),
        (b"100\n0;1;05. Jan\n", "line 2, column 3: '05. Jan' is not a speed"),
        (b"100\n0,-0.5\n", "line 2, column 2: '-0.5' is not a speed"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"100\n0,1\0\0\0\0", "binary"),
    ],
)
def test_a_bad_file_gets_its_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(GvarpError, match=cause):
        read_heat(path)


def test_ragged_rows_cannot_ask_for_unbounded_memory(path, monkeypatch):
    monkeypatch.setattr(heat_csv, "MAX_CELLS", 50)
    path.write_text("100\n0" + ",1" * 20 + "\n1\n2\n")
    with pytest.raises(GvarpError, match="larger --resolution"):
        read_heat(path)


@given(st.binary(max_size=40) | st.text('0123456789,;.\n\r\t" -eE%na', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_a_clear_error(path, content):
    path.write_bytes(b"100\n" + content)
    try:
        heat = read_heat(path)
    except GvarpError as error:
        assert str(path) in str(error)
    else:
        assert heat.ranks == sorted(set(heat.ranks)) and len(heat.values) == len(heat.ranks)


@given(st.lists(st.text("ab1=+-@'\",;|é节", max_size=6), min_size=1, max_size=4))
def test_host_names_come_back_and_are_never_formulas(path, hosts):
    write_hosts(path, range(len(hosts)), hosts)
    assert read_hosts(path) == dict(enumerate(hosts))
    assert not any(host.startswith(tuple("=+-@")) for _, host in csv.reader(path.read_text("utf-8").splitlines()))


def test_a_formula_cannot_hide_behind_white_space():
    assert [text_cell(text) for text in ("\t=1", "a\n=1", "node-1")] == ["' =1", "a =1", "node-1"]
