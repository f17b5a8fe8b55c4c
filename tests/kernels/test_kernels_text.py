"""Small PTX and IR inputs, and the command's handling of files."""

import json

import pytest

from gvarp.errors import GvarpError
from gvarp.kernels import survey, taint
from tests.kernels.kernel_support import HERE, IR, PTX, analyze, fat_binary, spelled
from tests.support import gvarp_cli

LOOP = "L: add.s32 %n, %n, -1; setp.gt.s32 %p, %n, 0; @%p bra L;"


def kernel(body, before="", name="k"):
    loads = "ld.param.u32 %a, [a]; ld.param.u32 %b, [b];"
    return f".version 7.0\n{before}\n.entry {name}(.param .u32 a, .param .u32 b) {{ {loads} {body} ret; }}\n"


SAVED = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "latin-1 comment": lambda text: text + b"\n" + (b"//" if b".entry" in text else b";") + b" caf\xe9\n",
    "indented": lambda text: text.replace(b"\n", b" \n\t"),
    "no final newline": lambda text: text.rstrip(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("sample", [PTX, IR], ids=["ptx", "ir"])
def test_samples_however_they_were_saved(tmp_path, sample, saved):
    assert spelled(analyze(tmp_path, SAVED[saved](sample)).verdicts["relax"]) == "2[4:8]"


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
def test_fat_binaries(tmp_path, compression):
    assert spelled(analyze(tmp_path, fat_binary(PTX, compression)).verdicts["relax"]) == "2[4:8]"
    with pytest.raises(GvarpError, match="cut short"):
        analyze(tmp_path, fat_binary(PTX, compression)[:-20])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"mov.u32 %n, %a; mov.u32 %n, %b; {LOOP}", "1[0:4]"),
        (f"mov.u32 %n, 9; setp.eq.u32 %q, %a, 0; @!%q mov.u32 %n, 99; {LOOP}", "0[0:4]"),
        (f"shr.u32 %n, %a, 16; {LOOP}", "0[2:4]"),
        (f"add.u32 %c, %a, 1; shr.u32 %n, %c, 16; {LOOP}", "0[0:4]"),  # a carry crosses the bytes
        (f"add.u32 %c, %a, %b; sub.u32 %n, %c, %a; {LOOP}", "1[0:4]"),
        (f"add.u32 %c, %a, %a; sub.u32 %n, %c, %a; {LOOP}", "0[0:4]"),
        (f"shfl.sync.idx.b32 %n|%q, %b, 0, 31, -1; {LOOP}", "1[0:4]"),
        (f"atom.global.add.u32 %n, [%rd], 1; {LOOP}", "data"),
        (f".shared .u32 s; red.shared.add.u32 [s], %a; ld.shared.u32 %n, [s]; {LOOP}", "0[0:4]"),
        (f".shared .u32 s; cp.async.ca.shared.global [s], [%rd], 4; ld.shared.u32 %n, [s]; {LOOP}", "data"),
        ("{ L: bra M; M: } { bra L; L: }", ""),  # each label belongs to its braces
        (f"mov.u32 %n, 1; T: .branchtargets A, B; brx.idx %b, T; A: mov.u32 %n, 2; B: {LOOP}", "1[0:4]"),
        ("setp.eq.u32 %q, %b, 0; @%q bra B; A: mov.u32 %c, 0; B: setp.lt.u32 %p, %tid.x, %a; @%p bra A;", "0[0:4]"),
        (f"/* {LOOP} */ // }} {LOOP}\n", ""),
    ],
)
def test_ptx_statements(tmp_path, body, expected):
    assert spelled(analyze(tmp_path, kernel(body)).verdicts["k"]) == expected


def test_arguments_and_results_in_registers(tmp_path):
    second = ".func (.reg .u32 %r) second(.reg .u32 %x, .reg .u32 %y) { mov.u32 %r, %y; ret; }"
    assert spelled(analyze(tmp_path, kernel(f"call (%n), second, (%a, %b); {LOOP}", second)).verdicts["k"]) == "1[0:4]"


def test_a_function_from_elsewhere_may_loop_over_anything(tmp_path):
    verdict = analyze(tmp_path, kernel("call other, (%b);", ".extern .func other(.reg .u32 %x);")).verdicts["k"]
    assert (spelled(verdict), verdict.unseen) == ("1[0:4] data", ("other",))


def test_calls_past_the_frame_limit_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(taint, "MAX_FRAMES", 10)
    functions = [f".func f0(.reg .u32 %n) {{ {LOOP} ret; }}"]
    functions += [f".func f{n + 1}(.reg .u32 %x) {{ call f{n}, (7); call f{n}, (%x); ret; }}" for n in range(40)]
    assert spelled(analyze(tmp_path, kernel("call f40, (%b);", "\n".join(functions))).verdicts["k"]) == "1[0:4]"


def test_one_unreadable_kernel_spares_the_others(tmp_path):
    result = analyze(tmp_path, PTX.decode() + kernel("bra nowhere;"))
    assert list(result.verdicts) == ["relax"] and "nowhere" in result.unanalyzed["k"]


def test_a_kernel_past_the_work_limit_is_not_analysed(tmp_path, monkeypatch):
    monkeypatch.setattr(taint, "STEPS_PER_KERNEL", 20)
    assert "too large" in analyze(tmp_path, PTX).unanalyzed["relax"]


def test_one_name_in_two_translation_units(tmp_path):
    units = [fat_binary(kernel(f"mov.u32 %n, {source}; {LOOP}").encode()) for source in ("%a", "%b")]
    assert spelled(analyze(tmp_path, b"".join(units)).verdicts["k"]) == "0[0:4] 1[0:4]"


def test_workers_give_the_same_result(tmp_path, monkeypatch):
    text = "".join(kernel(f"mov.u32 %n, %{'ab'[n % 3 > 0]}; {LOOP}", name=f"k{n}") for n in range(50))
    alone = analyze(tmp_path, text)
    monkeypatch.setattr(survey, "BYTES_PER_WORKER", 100)
    assert len(alone.verdicts) == 50 and analyze(tmp_path, text) == alone


def test_json_is_printed_and_written(tmp_path):
    output = tmp_path / "kernels.json"
    for _ in range(2):  # its own file may be replaced
        printed = gvarp_cli("kernels", "--json", "-o", output, HERE / "sample.ll").stdout
    expected = {"name": "relax", "critical": [{"param": 2, "offset": 4, "size": 4}], "data_dependent": False}
    assert json.loads(printed) == json.loads(output.read_text()) == {"kernels": [expected]}


def test_output_never_replaces_a_program(tmp_path):
    (tmp_path / "app").write_bytes(PTX)
    done = gvarp_cli("kernels", "-o", tmp_path / "app", HERE / "sample.ll", check=False)
    assert done.returncode == 2 and (tmp_path / "app").read_bytes() == PTX


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (PTX[:-10], "cut short"), (IR[:-10], "cut short"), (b"\x7fELF", "no GPU code")],
    ids=["empty", "cut ptx", "cut ir", "host only"],
)
def test_bad_input_gets_a_message(tmp_path, content, message):
    (tmp_path / "input").write_bytes(content)
    done = gvarp_cli("kernels", tmp_path / "input", check=False)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr and not done.stdout
