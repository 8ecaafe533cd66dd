"""Compiles public files and asks each its published question, from the command line.

It needs HARDPLUS_CORPUS, and takes some minutes: ./run benchmark corpus [part of a file's name ...]
"""

import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import command

# A file, the command with its options, and the known answer. That of `logz` under evidence is ln P(evidence).
QUESTIONS: list[tuple[str, str, float | str]] = [
    ("wcnf/8.wcsp.log.wcnf", "solve", 2),
    ("wcnf/54.wcsp.log.wcnf", "solve", 37),
    ("wcnf/small.wcnf", "solve", 5),
    ("wcnf/t3g3-5555.spn.wcnf", "solve", 1100610),
    ("wcnf/auctions_wt-cat_sched_60_70_0003.txt.wcnf", "solve", 61169),
    ("opb/normalized-mds_10_4_3.opb", "solve", 2),
    ("opb/tiny-opt.opb", "solve", 1),
    ("opb/tiny-unsat.opb", "solve", "infeasible"),
    ("lp/MANN_a9.clq.lp", "solve", 16),
    ("lp/stein27_inf.lp", "solve", "infeasible"),
    ("lp/p0033.mps", "solve", 3089),
    ("lp/nw460.mps", "solve", -176),
    ("lp/gt2.mps", "solve", 21166),
    ("lp/op_ip1.lp", "solve", 6),
    ("lp/flugpl.mps", "solve", "continuous"),
    ("qubo/bqp50_1.qubo", "solve --beta -1", 2098),
    ("qubo/bqp100_1.qubo", "solve --beta -1", 7970),
    ("qubo/gka1b.sparse", "solve", -133),
    ("qubo/g05_60.0", "solve", 536),
    ("qubo/G11.txt", "solve", 564),
    ("bif/asia.bif", "logz --given xray=yes,dysp=yes", math.log(0.070670104)),
    ("bif/child.bif", "logz --given LowerBodyO2=<5,CO2Report=>=7.5,XrayReport=Asy/Patchy", math.log(0.021234823)),
    ("bif/sachs.bif", "logz --given Akt=HIGH,P38=LOW", math.log(0.026057747)),
    ("bif/alarm.bif", "logz --given HRBP=HIGH,BP=LOW,CVP=HIGH", math.log(0.058080988)),
    ("uai/DBN_11.uai", "logz", 134.771832332),
    ("uai/DBN_14.uai", "logz", 348.048169494),
    ("uai/Grids_12.uai", "logz", 697.881205530),
    ("uai/Alchemy_11.uai", "logz", 1396.009445781),
    ("uai/CSP_12.uai", "logz", 37.885749637),
    ("uai/Pedigree_11.uai", "logz", -39.640140014),
    ("uai/ObjectDetection_74.uai", "logz", -73.258164192),
]


def timed(*arguments: object) -> tuple[dict[str, Any], str]:
    start = time.perf_counter()
    return command(*arguments), f"{time.perf_counter() - start:.1f}"


def answer_in(printed: dict[str, Any]) -> str:
    if "error" in printed:
        return str(printed["error"])[:70]
    if "log_z" in printed:
        return f"{printed['log_z']:.9g}"
    return f"{printed['objective']}, {'optimal' if printed['optimal'] else 'not shown optimal'}"


def main() -> None:
    corpus, wanted = Path(os.environ["HARDPLUS_CORPUS"]), sys.argv[1:] or [""]
    print("| File | Model | Verdict | Seconds | Known | Answer | Seconds |\n" + "|---" * 7 + "|")
    for name, question, known in QUESTIONS:
        if not any(part in name for part in wanted):
            continue
        with tempfile.TemporaryDirectory() as folder:
            model, compiling = timed("compile", corpus / name, "-o", Path(folder, "model.safetensors"))
        size = f"{model['visible']:,} x {model['hidden']:,}" if "hidden" in model else ""
        printed, answering = timed(*question.split(), corpus / name)
        expected = known if isinstance(known, str) else f"{known:.9g}"
        cells = name, size, model.get("verdict", "refused"), compiling, expected, answer_in(printed), answering
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
