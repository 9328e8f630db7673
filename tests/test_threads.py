"""The limit on the number of threads."""

import os
import subprocess
import sys

import pytest

PRINT_MAX_THREAD_COUNT = """
from anymass.threads import get_thread_count, limit_libraries
limit_libraries()
import numba, pyarrow, threadpoolctl, xgboost
pool_sizes = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(max(get_thread_count(), pyarrow.cpu_count(), numba.get_num_threads(), *pool_sizes))
"""


@pytest.mark.parametrize("variable", ["ANYMASS_THREADS", "SLURM_CPUS_PER_TASK"])
def test_environment_variable_limits_threads_of_every_library(variable):
    output = subprocess.check_output(
        [sys.executable, "-c", PRINT_MAX_THREAD_COUNT], env=os.environ | {variable: "1"}
    )
    assert int(output) == 1


SLOW_NUMBA_EXTENSION = """
import time
from numba.extending import overload

def triple_value(x): ...

def register_overload():
    time.sleep(1)
    overload(triple_value)(lambda x: lambda x: 3 * x)
"""
CALL_KERNEL_IN_THREADS = """
from concurrent.futures import ThreadPoolExecutor
from slow_extension import triple_value
from anymass.jit import jit_compile
kernel = jit_compile(lambda x: triple_value(x))
print(list(ThreadPoolExecutor(4).map(kernel, range(4))))
"""


def test_threads_can_make_the_first_call_of_a_kernel_together(tmp_path):
    """Numba loads extensions such as Awkward's in the first call. A slow one widens the race."""
    (tmp_path / "slow_extension.py").write_text(SLOW_NUMBA_EXTENSION)
    (metadata_directory := tmp_path / "slow_extension-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: slow_extension\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[numba_extensions]\ninit = slow_extension:register_overload\n"
    )
    output = subprocess.check_output([sys.executable, "-c", CALL_KERNEL_IN_THREADS], cwd=tmp_path)
    assert output.strip() == b"[0, 3, 6, 9]"
