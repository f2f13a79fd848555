"""How the spatial kernels are compiled.

They allocate nothing, so they do without numba's reference counts (`_nrt`), which cost as much as the
arithmetic of a cell's pairs. "contract" only allows fused multiply-add: NaN and infinity keep their meaning.
"""

from numba import njit

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

kernel = njit(cache=True, **_OPTIONS)  # called from Python
part = njit(no_cpython_wrapper=True, **_OPTIONS)  # called from kernels only
formula = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)  # called in loops that must vectorise
