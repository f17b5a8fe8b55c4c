"""Prints which newer calls mpi4py, with its weak references, and dlsym believe the library to have."""

import ctypes

from mpi4py import MPI

for name, attempt in {
    "Barrier_init": lambda: MPI.COMM_WORLD.Barrier_init().Free(),
    "Isendrecv": lambda: MPI.COMM_WORLD.Isendrecv(b"x", 0, 0, bytearray(1), 0, 0).Wait(),
    "Get_status_all": lambda: MPI.Request.Get_status_all([MPI.REQUEST_NULL]),
    "Bcast": lambda: MPI.COMM_WORLD.Bcast(bytearray(1)),
}.items():
    try:
        attempt()
        print(name, "works")
    except NotImplementedError:
        print(name, "is not implemented")
print("dlsym", hasattr(ctypes.CDLL(None), "MPI_Request_get_status_all"))
