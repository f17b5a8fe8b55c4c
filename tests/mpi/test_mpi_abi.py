"""The tracer is built without mpi.h, so what it assumes is compared with real headers here."""

import re

from tests.mpi.test_mpi_calls import header
from tests.mpi.traces import PROGRAMS
from tests.support import ROOT, run

SOURCE = ROOT / "tracer" / "mpi"
# What the table's names for arguments promise about their types.
TYPES = {
    r"comm": r"MPI_Comm \w+",
    r"win": r"MPI_Win \w+",
    r"file": r"MPI_File \w+",
    r"[sr]?type": r"MPI_Datatype \*?\w+",
    r"[sr]types": r"(const )?MPI_Datatype (\*\w+|\w+\[\])",
    r"[sr]?n": r"(int|MPI_Count) \w+",
    r"[sr]ns": r"const (int|MPI_Count) (\*\w+|\w+\[\])",
    r"dest|source|root|target": r"int \w*(dest|source|root|rank)",
    r"flag": r"int \*?flag",
    r"status(es)?": r"MPI_Status .*",
    r"requests?": r"(const )?MPI_Request .*",
    r"made": r"MPI_(Comm|Win|File) \*\w+",
}


def prototypes(text: str) -> dict[str, list[str]]:
    found = re.findall(r"\bint (MPI_\w+) ?\(([^()]*)\)", re.sub(r"\s+", " ", text))
    return {name: [part.strip().replace("* ", "*") for part in listed.split(",")] for name, listed in found}


def test_constants_and_status_layout(any_mpi):
    program = any_mpi.compile(PROGRAMS / "abi_check.c", f"-I{SOURCE}")
    assert "checked family" in any_mpi.run(1, program).stdout


def test_arguments_of_every_call(any_mpi):
    includes = [f"-I{ROOT / 'tracer'}", f"-I{ROOT / 'gvarp' / 'trace'}"]
    tables = run("cc", "-E", *includes, SOURCE / "calls.c", SOURCE / "frequent.c").stdout
    ours, theirs = prototypes(tables), prototypes(header(any_mpi))
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 180
    for name in shared:
        assert len(ours[name]) == len(theirs[name]), name
        for our, their in zip(ours[name], theirs[name], strict=True):
            for word, declaration in TYPES.items():
                if re.fullmatch(f"word ({word})", our) and " " in their:
                    assert re.fullmatch(declaration, their), (name, our, their)
    assert not {name for name in theirs if name.removesuffix("_c") in ours} - ours.keys() - {"MPI_Type_free"}
