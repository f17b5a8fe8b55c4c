"""The accuracy of gvarp's verdict on real programs with planted faults. From the repository's root:

    python3 -m scripts.benchmarks.real_runs record RUNS
    python3 -m scripts.benchmarks.real_runs score RUNS

`record` needs Python's standard library, Open MPI, jsirun and otherwise idle cores. It skips the programs and faults
that do not work on the machine, and the runs that RUNS already has. Debian's packages for it are lammps, gromacs,
openfoam, cp2k, meep-openmpi, nwchem-openmpi, quantum-espresso, quantum-espresso-data, hpcc, scalapack-mpi-test and
iproute2. These MPI programs are used if they are on the PATH: comd, lulesh (with OpenMP too), pennant, clover_leaf, qs
(Quicksilver) and snap. The training jobs need PyTorch, torchvision and JAX, and all but `ddp` need a GPU. The quota and
the faults of the network need root.

`score` needs gvarp, and may run on another machine.
"""
