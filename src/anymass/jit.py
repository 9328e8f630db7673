"""The Numba settings that all compiled kernels share."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import numba
from numba.core.compiler_lock import global_compiler_lock


def jit_compile[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` with Numba on its first call, so that it runs without the GIL.

    The machine code is cached on disk if a writable cache directory exists. Several threads may
    make the first call together.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    # Numba loads its extensions and infers the argument types before it takes its compiler lock.
    # Both fill global tables, which a second thread's first call would read while incomplete.
    dispatcher._compile_for_args = global_compiler_lock(dispatcher._compile_for_args)
    return cast(Function, dispatcher)
