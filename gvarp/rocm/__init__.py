"""AMD's libraries, found and loaded at run time."""

from gvarp.rocm.libraries import load_rocm_library

__all__ = ["load_rocm_library"]
