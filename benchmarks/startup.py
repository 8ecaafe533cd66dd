"""Times --help and a short job, beside a Python that only imports their libraries. ./run benchmark startup"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import best_times, random_rbm, seconds

import hardplus

JOBS = {
    "python": ["-c", ""],
    "import numpy": ["-c", "import numpy"],
    "import scipy, numba": ["-c", "import scipy.sparse, numba; numba.njit(lambda: 0).targetctx.refresh()"],
    "hardplus --help": ["-m", "hardplus", "--help"],
    "hardplus compile --help": ["-m", "hardplus", "compile", "--help"],
    "hardplus logz, 784 x 14": ["-m", "hardplus", "logz", "model"],
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hardplus.save(random_rbm(784, 14, 0.5), Path(folder, "model"))
        # As after installing: Python keeps its bytecode, and no kernel is compiled yet.
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, cwd=folder, env=settings)
        jobs = [partial(run, [sys.executable, *arguments]) for arguments in JOBS.values()]
        print(f"{'the first logz':<24} {seconds(jobs[-1]):.3f} s")
        times = best_times(*jobs)
    for name, elapsed in zip(JOBS, times, strict=True):
        print(f"{name:<24} {elapsed:.3f} s  {elapsed / times[0]:4.1f} x python")


if __name__ == "__main__":
    main()
