"""Static taint analysis of GPU kernels: which parameter bytes can reach a loop condition.

`inputs` finds the PTX and LLVM IR in a file. The front ends `ptx` and `llvm` translate them to `program`'s form, `ssa`
slices each function down to what can matter, and `taint` follows the parameters through it.
"""
