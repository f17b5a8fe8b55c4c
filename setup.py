"""Builds the tracer as bin/jsirun and lib/libgvarp.so, and the analysis's C routines. The rest is in setup.cfg."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools.errors import ExecError

try:
    from setuptools.command.install_data import install_data
except ImportError:
    from distutils.command.install_data import install_data

BUILD = "build/tracer"
LIBRARIES = ("libgvarp.so", "libgvarp-nccl.so")


class InstallTracer(install_data):
    def run(self) -> None:
        if not shutil.which("make"):
            raise ExecError("gvarp's tracer needs make and a C compiler; install them (Debian: build-essential)")
        # Relative to tracer/, because make cannot take a path with a space in it and the checkout's may have one.
        if subprocess.call(["make", "-C", Path(__file__).parent / "tracer", f"BUILD=../{BUILD}"]):
            raise ExecError("the tracer did not build; see the compiler's message above (CC chooses the compiler)")
        super().run()


class BuildRoutines(build_py):
    def run(self) -> None:
        super().run()
        source = Path(__file__).parent
        built = Path(source if self.editable_mode else self.build_lib, "gvarp/native/built")
        shutil.rmtree(built, ignore_errors=True)
        if subprocess.call([sys.executable, source / "gvarp/native/compiler.py", built]):
            raise ExecError("the analysis's C routines did not build; see the message above (CC chooses the compiler)")


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True

    def has_data(self) -> bool:
        # Editable installs skip data_files unless a method of this name says that there are some.
        return True


class PlatformWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The tracer does not link Python, so one wheel serves every interpreter on the platform.
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildRoutines, "install_data": InstallTracer, "bdist_wheel": PlatformWheel},
    data_files=[("bin", [f"{BUILD}/bin/jsirun"]), ("lib", [f"{BUILD}/lib/{name}" for name in LIBRARIES])],
)
