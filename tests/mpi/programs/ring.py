"""The same calls as ring.cpp and ring.F90."""

from array import array

import mpi4py

mpi4py.rc.threads = False
from mpi4py import MPI  # noqa: E402

world = MPI.COMM_WORLD
sent, got = array("d", [0] * 10), array("d", [0] * 20)
for i in range(5):
    requests = [world.Irecv(got, MPI.ANY_SOURCE, i), world.Isend(sent, (world.rank + 1) % world.size, i)]
    MPI.Request.Waitall(requests)
    world.Allreduce(MPI.IN_PLACE, [got, 3, MPI.DOUBLE])
    world.Allgather(MPI.IN_PLACE, [got, 2, MPI.DOUBLE])
