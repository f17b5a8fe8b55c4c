program files
  use iso_c_binding
  interface
    subroutine begin(name, work) bind(c, name="gvarp_region_begin")
      import
      character(c_char) :: name(*)
      integer(c_int64_t), value :: work
    end subroutine
  end interface
  real(8), allocatable :: field(:)
  allocate(field(2 * 1024 * 1024), source=1d0)
  call begin("checkpoint" // c_null_char, 0_c_int64_t)
  open(10, file="field.dat", form="unformatted", access="stream")
  write(10) field
  close(10)
end program
