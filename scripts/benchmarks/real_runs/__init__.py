"""The accuracy of gvarp's verdict on real programs with planted faults. From the repository's root:

    python3 -m scripts.benchmarks.real_runs record RUNS
    python3 -m scripts.benchmarks.real_runs score RUNS

`record` needs Python's standard library, Open MPI, jsirun and otherwise idle cores. It skips the programs and faults
that do not work on the machine, and the runs that RUNS already has. Debian's packages for it are lammps, gromacs,
quantum-espresso, hpcc, scalapack-mpi-test and iproute2; `comd` (CoMD with MPI) and `lulesh` (LULESH 2 with MPI and
OpenMP) are used if they are on the PATH. The quota and the slow link need root.

`score` needs `variance_analysis`, and may run on another machine.
"""
