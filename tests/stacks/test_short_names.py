import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.trace.short_names import short_name, short_site

NATIVE = "at::native::"
NAMES = {
    "solve": "solve",
    "keep_": "keep_",
    "solve.constprop.0.isra.0": "solve",
    "solve._omp_fn.3": "solve",
    "__clover_module_MOD_clover_exchange": "clover_module::clover_exchange",
    "clover_module_mp_clover_exchange_": "clover_module::clover_exchange",
    "_QMclover_modulePexchange": "clover_module::exchange",
    "Foam::PCG::solve(Foam::Field<double>&, unsigned char) const [clone .cold]": "Foam::PCG::solve",
    "Foam::tmp<Foam::Field<double> > Foam::sum<double>(Foam::UList<double> const&)": "Foam::sum",
    "char const* (anonymous namespace)::Grid<3>::name[abi:cxx11]() const &": "Grid::name",
    "bool operator< <int>(Box<int> const&, Box<int> const&)": "operator<",
    "Matrix<float>::operator()(int, int)": "Matrix::operator()",
    "Log::operator<<(char const*)": "Log::operator<<",
    "Flag::operator bool() const": "Flag::operator bool",
    "operator new[](unsigned long)": "operator new[]",
    "step(Mesh&) const::{lambda(int)#2}::operator()(int) const": "step::lambda",
    "Memcpy HtoD (Pageable -> Device)": "Memcpy HtoD (Pageable -> Device)",
    "HtoD pinned": "HtoD pinned",
    "void cutlass::Kernel2<cutlass_80_gemm_64x64>(cutlass_80_gemm_64x64::Params)": "cutlass_80_gemm_64x64",
    "void Kokkos::Impl::cuda_parallel_launch_local_memory<Kokkos::Impl::ParallelFor<lmp::Pair<3>, Cuda> >(int)": (
        "lmp::Pair"
    ),
    f"void {NATIVE}vectorized_elementwise_kernel<4, {NATIVE}BinaryFunctor<float, float, float, {NATIVE}"
    "binary_internal::MulFunctor<float> >, std::array<char*, 3ul> >(int)": "elementwise mul (float)",
    f"void {NATIVE}vectorized_elementwise_kernel<8, {NATIVE}CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul> >"
    "(int)": "elementwise add (bfloat16)",
    f"void {NATIVE}reduce_kernel<512, 1, {NATIVE}ReduceOp<float, {NATIVE}MeanOps<float, float, float, float>, "
    "unsigned int, float, 4> >(int)": "reduce mean (float)",
}


@pytest.mark.parametrize("name", NAMES)
def test_names_are_as_their_authors_wrote_them(name):
    assert short_name(name) == NAMES[name]


def test_only_fortran_loses_its_underscore():
    assert (short_name("relax_", "heat.F90"), short_name("relax_", "heat.c")) == ("relax", "relax_")


def test_the_site_of_an_older_result():
    old = "MPI_Wait at Grid<2>::swap(int) (grid.cpp:7) -> MPI_Send at void put<int>(int)+0x1f in region a"
    assert short_site(old) == "MPI_Wait at Grid::swap (grid.cpp:7) -> MPI_Send at put+0x1f in region a"


@given(st.lists(st.sampled_from([*"<>(){}[], &:", "operator", "f", "::", "{lambda", " const", "cutlass::Kernel"])))
def test_any_text_keeps_a_name(parts):
    assert bool(short_name("".join(parts))) == bool(parts)
