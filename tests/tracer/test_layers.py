"""The files of tracer/core use each other in one direction. It reaches event sources only through their hooks."""

from graphlib import TopologicalSorter

from tests.support import ROOT, run


def test_no_circle_among_the_cores_files(jsirun):
    objects = jsirun.parents[1] / "obj" / "core"
    symbols = {}
    for source in (ROOT / "tracer" / "core").glob("*.c"):
        lines = run("nm", "--extern-only", "--portability", objects / f"{source.stem}.o").stdout.splitlines()
        symbols[source.name] = {name: kind for name, kind, *_ in map(str.split, lines) if name.startswith("gv_")}
    homes = {name: file for file, kinds in symbols.items() for name, kind in kinds.items() if kind != "U"}
    uses = {file: {homes[name] for name in kinds if name in homes} - {file} for file, kinds in symbols.items()}
    assert "state.c" in uses["writer.c"]
    TopologicalSorter(uses).prepare()  # its error names the circle
