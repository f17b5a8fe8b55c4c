"""Names of functions and kernels as their authors wrote them, without what compilers and templates have added."""

import re
from functools import lru_cache

_CLONE = re.compile(
    r"( \[clone [^\]]*\]|\.(constprop|isra|part|cold|lto_priv|llvm|_?omp_\w+|extracted|localalias)(\.\d+)?)+$"
)
_FORTRAN_MODULES = tuple(  # gfortran, Intel's, and Flang
    map(re.compile, (r"__([a-z]\w*?)_MOD_(\w+)", r"([a-z][a-z\d_]*?)_mp_([a-z\d_]+)_", r"_QM([a-z]\w*?)P([a-z\d_]+)"))
)
_FORTRAN_FILE = re.compile(r"\.(f|for|f77|f90|f95|f03|f08|fpp)$", re.IGNORECASE)
_NOISE = re.compile(r"\(anonymous namespace\)::|<unnamed>::|\[abi:\w+\]|__cxx11::|(?<=std::)__1::")
_OPERATOR = re.compile(r"\boperator ?(\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?|(new|delete)(\[\])?\b|(?<= )(?=\w))")
_BRACKETS = {"<": ">", "(": ")", "{": "}"}
_QUALIFIERS = re.compile(r" (const|volatile|&&?)(?=$|::| )")
_BETWEEN_NAMES = re.compile(r"( -> | at | of | in region |\+0x[0-9a-f]+| \([^()]*:\d+\))")
_HIDDEN = "\ue000"  # stands for an operator while the brackets are counted

_TORCH_KERNEL = re.compile(r"at::native::\w*?(elementwise|reduce|multi_tensor_apply)_kernel\w*")
_TORCH_OPERATIONS = tuple(
    map(
        re.compile,
        (
            r"Functor(?:OnSelf|OnOther)?_(\w+)",
            r"\b(?!(?:A|B)?Unary|Binary(?!Op)|\w*List|\w*Opt)([A-Z]\w*?)(?:Math)?(?:Functor|Ops)\b",
            r"::(?!gpu_|vectorized_|unrolled_|elementwise_|reduce_|multi_tensor_)(?:launch_)?(\w+?)"
            r"(?:_kernel|_functor|(?:CUDA)?Kernel|_cuda|_impl)\w*[(<]",
            r"std::(plus|minus|multiplies|divides)<",
        ),
    )
)
_TORCH_TYPE = re.compile(r"\b(float|double|long|int|bool|BFloat16|Half|Float8_\w+|complex)\b(?=[,>)])")
# These only run their first template argument.
_LAUNCHER = re.compile(r"cutlass::(Kernel2?|device_kernel)|Kokkos::Impl::(\w+_parallel_launch\w*|Parallel[A-Z]\w+)")


@lru_cache(maxsize=1 << 14)
def short_name(name: str, file: str = "") -> str:
    """Of a demangled name. Its `file`, if known, tells Fortran's underscore from one that the author wrote."""
    name = _CLONE.sub("", name) or name
    for pattern in _FORTRAN_MODULES:
        if found := pattern.fullmatch(name):
            return f"{found[1]}::{found[2]}"
    if not any(bracket in name for bracket in "(<["):
        return name.rstrip("_") or name if _FORTRAN_FILE.search(file) else name
    name = _NOISE.sub("", name)
    plain = _without_brackets(name)
    if not plain:
        return name
    if found := _TORCH_KERNEL.fullmatch(plain):
        return _torch_kernel(found[1], name[name.index(plain) + len(plain) :]) or plain
    if _LAUNCHER.fullmatch(plain) and (argument := _first_argument(name.partition(plain)[2])):
        return short_name(argument)
    return plain


def _without_brackets(name: str) -> str:
    """Also without its return type. Empty if this is no C++ name, as where brackets do not match."""
    operators = [found[0] for found in _OPERATOR.finditer(name)]
    hidden = _OPERATOR.sub(_HIDDEN, name.replace(_HIDDEN, ""))
    kept: list[str] = []
    closers: list[str] = []
    for at, character in enumerate(hidden):
        if character == _HIDDEN:
            operator = operators.pop(0) if operators else ""
            kept += [] if closers else [operator.replace(" ", _HIDDEN)]
        elif character in _BRACKETS:
            if not closers and character == "(" and hidden[at - 1 : at] == " " and at:
                return ""  # words such as "Memcpy HtoD (Pageable)"
            if not closers and hidden.startswith("{lambda", at):
                kept.append("lambda")
            closers.append(_BRACKETS[character])
        elif closers and character == closers[-1]:
            closers.pop()
        elif not closers:
            kept.append(character)
    words = _QUALIFIERS.sub("", "".join(kept)).split()
    if closers or not words:
        return ""
    return words[-1].lstrip("*&").replace(_HIDDEN, " ").replace("lambda::operator()", "lambda")


def _first_argument(arguments: str) -> str:
    depth = 0
    for at, character in enumerate(arguments if arguments.startswith("<") else ""):
        depth += (character in "<(") - (character in ">)")
        if depth == 0 or (depth == 1 and character == ","):
            return arguments[1:at].strip()
    return ""


def _torch_kernel(kind: str, arguments: str) -> str:
    """PyTorch runs most of its operations through three templates, whose arguments tell the operation and its type."""
    found = next(filter(None, (pattern.search(arguments) for pattern in _TORCH_OPERATIONS)), None)
    if not found:
        return ""
    operation = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", found[1]).lower()
    element = _TORCH_TYPE.search(arguments, found.end())
    kind = kind.replace("multi_tensor_apply", "foreach")
    return f"{kind} {operation} ({element[1].lower()})" if element else f"{kind} {operation}"


def short_site(text: str) -> str:
    """Shortens the names in a site as older results have it, such as "MPI_Wait at Grid::swap(int) (grid.cpp:7)"."""
    return "".join(part if at % 2 else short_name(part) for at, part in enumerate(_BETWEEN_NAMES.split(text)))
