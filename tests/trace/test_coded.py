"""The tracer's coded tables, read by the analysis's decoder."""

import ctypes
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gvarp.trace.columns import Damaged, decode_tables, encode_table
from gvarp.trace.format import COLUMNS, Table

ROOT = Path(__file__).parents[2]
LOWEST, HIGHEST = -(1 << 63), (1 << 63) - 1
NUMBER = st.integers(-2, 3) | st.integers(0, 10**9) | st.integers(LOWEST, HIGHEST) | st.sampled_from([LOWEST, HIGHEST])
NAMES = COLUMNS[Table.INTRUDERS]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 40))
    column = st.lists(NUMBER, min_size=rows, max_size=rows) | NUMBER.map(lambda number: [number] * rows)
    values = np.array(draw(st.lists(column, min_size=1, max_size=len(NAMES))), np.int64)
    return values.cumsum(axis=1) if draw(st.booleans()) else values


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    library = tmp_path_factory.mktemp("coded") / "coded.so"
    options = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/tracer", f"-I{ROOT}/gvarp/trace"]
    subprocess.run(["cc", *options, ROOT / "tracer/core/coded.c", "-o", library], check=True)
    routine = ctypes.CDLL(library).gv_code_table
    routine.restype = ctypes.c_void_p
    routine.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_uint32]

    def coded(values):
        columns, rows = values.shape
        out = np.zeros(2 * values.nbytes + 1000, np.uint8)
        end = routine(out.ctypes.data, Table.INTRUDERS, values.ctypes.data, rows, columns, rows)
        return out[: end - out.ctypes.data].tobytes()

    return coded


@given(values=tables())
@example(values=np.array([[LOWEST] * 200 + [HIGHEST]]))  # the longest code
def test_any_numbers_come_back_and_fit_the_writers_buffer(code, values):
    data = code(values)
    read = np.array([*decode_tables(data)[Table.INTRUDERS].values()])
    assert read[: len(values)].tolist() == values.tolist()
    assert not read[len(values) :].any()
    assert len(data) <= 12 + len(values) * (24 + 9 * values.shape[1])


@given(values=tables(), data=st.data())
def test_a_table_whose_code_is_cut_short_is_damaged(code, values, data):
    whole = code(values)
    kept = data.draw(st.integers(0, len(whole) - 13))
    for cut in (whole[: 12 + kept], whole[:8] + kept.to_bytes(4, "little") + whole[12 : 12 + kept]):
        with pytest.raises(Damaged):
            decode_tables(cut)


@given(values=tables(), data=st.data())
def test_other_bits_give_other_numbers_or_an_error_but_no_other_rows(code, values, data):
    whole = code(values)
    with suppress(Damaged):
        read = decode_tables(whole[:12] + data.draw(st.binary(min_size=len(whole) - 12, max_size=len(whole) - 12)))
        assert len(read[Table.INTRUDERS]["time_ns"]) == values.shape[1]


def test_two_seconds_of_samples_take_less_room_than_packed(code):
    random = np.random.default_rng(0)
    span_ns = 10**8 + random.integers(0, 10**5, 20)
    values = np.array([10**13 + span_ns.cumsum(), span_ns, [3] * 20, random.integers(1, 4, 20), span_ns // 3])
    assert len(code(values)) < 0.6 * len(encode_table(Table.INTRUDERS, dict(zip(NAMES, values, strict=True))))
