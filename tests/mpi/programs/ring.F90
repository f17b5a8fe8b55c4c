! The same calls as ring.cpp and ring.py, through the binding that -D names.
program ring
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
#if defined(USE_MPI_F08)
  type(MPI_Request) :: r(2)
#else
  integer :: r(2)
#endif
  integer :: me, ranks, i, error
  double precision :: sent(10) = 0, got(20) = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  do i = 0, 4
    call MPI_Irecv(got, 20, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, r(1), error)
    call MPI_Isend(sent, 10, MPI_DOUBLE_PRECISION, mod(me + 1, ranks), i, MPI_COMM_WORLD, r(2), error)
    call MPI_Waitall(2, r, MPI_STATUSES_IGNORE, error)
    call MPI_Allreduce(MPI_IN_PLACE, got, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, got, 2, MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
