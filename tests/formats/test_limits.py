"""Small files that ask for huge amounts are refused, in a process whose memory is capped."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from hardplus import InputError, load_target

CAPPED = """
import json, resource, sys
import hardplus

load = hardplus.load_target
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (128 << 20),) * 2)
causes = {}
for path in sys.argv[1:]:
    try:
        causes[path] = "read " + load(path).description
    except hardplus.InputError as error:
        causes[path] = error.cause
print(json.dumps(causes))
"""


def npy_header(shape):
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def bqm_header(shape):
    fields = {
        "shape": shape,
        "dtype": "float64",
        "itype": "int32",
        "ntype": "int32",
        "vartype": "SPIN",
        "variables": False,
    }
    text = json.dumps(fields).encode()
    return b"DIMODBQM\2\0" + len(text).to_bytes(4, "little") + text + bytes(32)


def zip_declaring(size):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("weights.npy", bytes(1000))
        archive.filelist[0].file_size = size
    return stream.getvalue()


GREEDY = {
    "variables.cnf": ("p cnf 99999999999 1\n1 0\n", "limit"),
    "clauses.cnf": ("p cnf 9999999 99999999999\n1 0\n", "truncated"),
    "variable.wcnf": ("h 99999999999 0\n", "limit"),
    "weight.wcnf": ("h 1 0\n1e999999999 1 0\n", "range of float64"),
    "variables.opb": ("* #variable= 99999999999 #constraint= 0\n", "limit"),
    "digits.opb": ("9" * 100_000 + " x1 >= 1;", "expected a coefficient"),
    "inputs.pla": (".i 99999999999\n.o 1\n.e\n", "limit"),
    "relation.pla": (f".i 20000\n.o 20000\n{'1' * 20000} {'1' * 20000}\n", "limit"),
    "variables.uai": ("MARKOV\n9999999\n2 2\n", "truncated"),
    "factors.uai": ("MARKOV\n1\n2\n99999999999\n1 0\n", "truncated"),
    "scope.uai": (f"MARKOV 60 {'2 ' * 60} 1 60 {' '.join(map(str, range(60)))} {2**60} 1", "limit"),
    "entries.uai": (f"MARKOV 24 {'2 ' * 24} 1 24 {' '.join(map(str, range(24)))} {2**24} 1", "truncated"),
    "states.uai": ("MARKOV 2 16000000 16000000 1 2 0 1 256000000000000 1", "truncated"),
    "nodes.qubo": ("p qubo 0 99999999999 1 0\n0 0 1\n", "limit"),
    "lines.sparse": ("9999999 99999999999\n1 1 1\n", "truncated"),
    "nodes.mc": ("99999999999 1\n1 2 1\n", "limit"),
    "default.bif": (
        "".join(f"variable v{k} {{ type discrete [ 10 ] {{ a, b, c, d, e, f, g, h, i, j }}; }}" for k in range(12))
        + f"probability ( v0 | {', '.join(f'v{k}' for k in range(1, 12))} ) {{ default {'0.1 ' * 10}; }}",
        "limit",
    ),
    "value.csv": ("a,energy\n0,1e999999999\n", "range of float64"),
    "table.npy": (npy_header((1 << 40,)), "truncated"),
    "rows.npy": (npy_header((1 << 40, 0)), "bits"),
    "variables.bqm": (bqm_header([1 << 40, 0]), "limit"),
    "pairs.bqm": (bqm_header([2, 1 << 40]), "truncated"),
    "model.npz": (zip_declaring(1 << 31), "limit"),
    "model.safetensors": ((1 << 40).to_bytes(8, "little") + b"{}", "damaged"),
    "power.expr": ("a * 9**9**9", "limit"),
    "nesting.expr": ("(" * 1_000_000, "limit"),
    "product.expr": ("*".join(f"(a{index} + b{index} + c{index})" for index in range(40)), "limit"),
    "bomb.cnf.gz": (gzip.compress(b"\n" * (1 << 22)) * 1000, "limit"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set from /proc")
def test_greedy_files_are_refused_before_they_take_memory(write):
    wanted = {str(write(content, name)): cause for name, (content, cause) in GREEDY.items()}
    with write(b"", "long.cnf").open("wb") as sparse:
        sparse.truncate(1 << 30)
        wanted[sparse.name] = "limit"
    run = subprocess.run([sys.executable, "-c", CAPPED, *wanted], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert {path: cause for path, cause in json.loads(run.stdout).items() if wanted[path] not in cause} == {}


def test_nothing_is_unpickled_or_executed(write, tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    np.save(tmp_path / "array.npy", np.array([Payload(), Payload()]), allow_pickle=True)
    code = write(f"open({str(marker)!r}, 'w')", "code.expr")
    for path in tmp_path / "array.npy", write(pickle.dumps(Payload()), "model.bqm"), code:
        with pytest.raises(InputError):
            load_target(path)
    assert not marker.exists()
