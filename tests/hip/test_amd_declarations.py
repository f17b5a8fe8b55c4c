"""Every constant, struct and function in gvarp/rocm/amd.h and calls.h, against AMD's own headers."""

import re

from gvarp.rocm.declarations import AMD, SHAPES, ffi
from tests.hip.rocm import amd_flags
from tests.support import ROOT, run

DECLARATIONS = ROOT / "gvarp" / "rocm" / "amd.h"
PRELUDE = """
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <roctracer/roctracer_hip.h>
#include <hip/amd_detail/hip_runtime_prof.h>
#include <type_traits>
#include "%s"
#define SIZE(type, member) sizeof(((type *)0)->member)
#define SAME(A, a, B, b) static_assert(offsetof(A, a) == offsetof(B, b) && SIZE(A, a) == SIZE(B, b));
template <class A, class B> constexpr bool alike() {
    if constexpr (std::is_void_v<A> || std::is_void_v<B>) return std::is_same_v<A, B>;
    else return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;
}
template <class R, class... A, class S, class... B> constexpr bool passed_alike(R (*)(A...), S (*)(B...)) {
    return alike<R, S>() && (alike<A, B>() && ...);
}
using agent_callback = hsa_status_t (*)(hsa_agent_t, void *);
static_assert(std::is_invocable_v<decltype(hsa_iterate_agents), agent_callback, void *>);
static_assert(HSA_STATUS_SUCCESS == 0 && ROCTRACER_STATUS_SUCCESS == 0);
"""
# Ours and AMD's, whose members have the same names. True: we also rely on the size.
STRUCTS = {
    "gv_dim3": ("dim3", True),
    "gv_activity_record": ("activity_record_t", True),
    "gv_pool_properties": ("roctracer_properties_t", True),
    "gv_hsa_agent": ("hsa_agent_t", True),
    "gv_hsa_pointer_info": ("hsa_amd_pointer_info_t", False),
}
CALLBACKS = {
    "gv_api_callback": "activity_rtapi_callback_t",
    "gv_buffer_callback": "roctracer_buffer_callback_t",
    "gv_agent_callback": "agent_callback",
}
# What AMD calls the arguments that we read, so that two of one size cannot be swapped.
MEANINGS = {
    "function": "function_address|f|fPtr",
    "grid": "numBlocks|gridDim",
    "block": "dimBlocks|blockDimX",
    "parameters": "args|kernelParams|params",
    "config": "config",
    "to": "dst|symbol",
    "from": "src|symbol",
    "bytes": "sizeBytes",
    "kind": "kind",
    "stream": "stream|hStream",
    "number": "deviceId",
    "width": "width",
    "height": "height",
    **{f"grid_{axis}": f"gridDim{axis.upper()}" for axis in "xyz"},
    **{f"items_{axis}": f"globalWorkSize{axis.upper()}" for axis in "xyz"},
    **{f"block_{axis}": f"(blockDim|localWorkSize){axis.upper()}" for axis in "xyz"},
}
UNREAD = {"shared_bytes", "config_value", "parameters_value", "to_pitch", "from_pitch", "value", "graph"}
WITHOUT_ARGUMENTS = {"plain", "query", "hold_any", "foreign_event", "waiting_node", "capture_begin", "capture_end"}
SHAPE_TYPES = {name: field.type for name, field in ffi.typeof("union gv_hip_arguments").fields}


def members(struct):
    return [name for name, _ in ffi.typeof(f"struct {struct}").fields]


def argument_checks(profile):
    for call, shape in SHAPES.items():
        yield f"static_assert(HIP_API_ID_{call} != HIP_API_ID_NONE);"
        if shape in WITHOUT_ARGUMENTS:
            continue
        theirs = re.findall(r"(\w+);", re.search(rf"struct \{{([^{{}}]*)\}} {call};", profile)[1])
        for (ours, _), their in zip(SHAPE_TYPES[shape].fields, theirs, strict=False):
            if ours not in UNREAD:
                yield f"SAME(gv_hip_api_data, args.{shape}.{ours}, hip_api_data_t, args.{call}.{their})"
                assert re.fullmatch(MEANINGS[ours], their), (call, ours, their)
                assert f"cb_data.args.{call}.{their} = " in profile, f"{call} does not fill {their}"
        assert len(theirs) >= len(SHAPE_TYPES[shape].fields)


def checks(vendor):
    yield from (f"static_assert({name} == {value} && {name} == (int)GV_{name});" for name, value in AMD.items())
    for ours, (theirs, whole) in STRUCTS.items():
        yield from (f"SAME({ours}, {member}, {theirs}, {member})" for member in members(ours))
        yield f"static_assert(sizeof({ours}) {'==' if whole else '<='} sizeof({theirs}));"
    for member in ("correlation_id", "phase"):
        yield f"SAME(gv_hip_api_data, {member}, hip_api_data_t, {member})"
    for ours in ("grid", "block"):
        yield f"SAME(gv_hip_config, {ours}, hipLaunchConfig_t, {ours}Dim)"
        yield from (f"SAME(gv_hip_config, {ours}.{a}, HIP_LAUNCH_CONFIG, {ours}Dim{a.upper()})" for a in "xyz")
    yield "SAME(gv_hip_config, stream, hipLaunchConfig_t, stream)"
    yield "SAME(gv_hip_config, stream, HIP_LAUNCH_CONFIG, hStream)"
    for ours in ffi.list_types()[0]:
        theirs = f"({CALLBACKS[ours]})0" if ours in CALLBACKS else ours.removeprefix("gv_")
        yield f"static_assert(passed_alike(({ours} *)0, {theirs}));"
    yield from argument_checks((vendor / "amd/include/hip/amd_detail/hip_prof_str.h").read_text())


def compile_checks(vendor, declarations):
    source = PRELUDE % declarations + "\n".join(checks(vendor))
    return run("g++", *amd_flags(vendor), "-fsyntax-only", "-xc++", "-", input=source, check=False)


def test_they_match(vendor):
    done = compile_checks(vendor, DECLARATIONS)
    assert not done.returncode, done.stderr


def test_no_struct_escapes_the_comparison():
    shapes = {shape.cname.removeprefix("struct ") for shape in SHAPE_TYPES.values()}
    assert set(ffi.list_types()[1]) == {*STRUCTS, *shapes, "gv_hip_api_data", "gv_hip_config"}
    assert set(SHAPES.values()) == {*SHAPE_TYPES, *WITHOUT_ARGUMENTS}
    assert len(SHAPES) == DECLARATIONS.with_name("calls.h").read_text().count("\nCALL(")


def test_the_comparison_notices_mistakes(vendor, tmp_path):
    mistakes = {
        "GV_HIP_OP_ID_COPY = 1": ("GV_HIP_OP_ID_COPY = 2", "GV_HIP_OP_ID_COPY"),
        "uint32_t domain, kind, op;": ("uint32_t domain, op, kind;", "gv_activity_record, kind"),
        "uint64_t unused[2];": ("uint64_t unused[3];", "configured_kernel.function"),
        "get_timestamp(uint64_t *": ("get_timestamp(uint64_t ", "gv_roctracer_get_timestamp"),
    }
    text = DECLARATIONS.read_text()
    for right, (wrong, _) in mistakes.items():
        text = text.replace(right, wrong)
    (tmp_path / "amd.h").write_text(text)
    said = compile_checks(vendor, tmp_path / "amd.h").stderr
    source = (PRELUDE % "" + "\n".join(checks(vendor))).splitlines()
    failed = "\n".join(source[int(line) - 1] for line in re.findall(r"<stdin>:(\d+):", said))
    for _, sign in mistakes.values():
        assert sign in failed
