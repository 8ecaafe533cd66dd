"""Every reader against random files whose meaning is known: whole, saved in other ways, and damaged."""

import bz2
import gzip
import io
import lzma
import re
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import dimod
import numpy as np
import oracle
import pytest
from meanings import WRITERS, assert_means, pla_outputs, random_pla_rows, stored_values

import hardplus
from hardplus import InputError, load_target
from hardplus._targets.tables import free_states

SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "upper case": lambda text: text.upper().encode(),
    "lower case": lambda text: text.lower().encode(),
    "blank rows": lambda text: ("\n \n" + text.replace("\n", "\n\t\n")).encode(),
    "margins": lambda text: ("  " + text.replace("\n", " \n  ")).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "minus signs": lambda text: re.sub("-(?=[0-9])", "\N{MINUS SIGN}", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


@pytest.mark.parametrize("format", WRITERS)
def test_a_random_file_means_what_its_writer_meant(write, format):
    rng = np.random.default_rng(0)
    for turn in range(60):
        beta = 0.3 if turn % 3 == 0 and format != "uai" else 1.0
        text, visible, function = WRITERS[format](rng, beta)
        # Every other one is recognised by its content alone.
        path = write(text, f"entrée.{format.upper()}" if turn % 2 else "input.txt")
        assert_means(load_target(path, beta=beta), visible, function)


@pytest.mark.parametrize("format", WRITERS)
def test_a_random_file_compiles_to_what_its_writer_meant(write, format):
    rng = np.random.default_rng(6)
    for _ in range(8):
        text, visible, function = WRITERS[format](rng, 1.0)
        if all(function(state) is None for state in oracle.states(visible)):
            with pytest.raises(InputError, match="unsatisfiable"):
                hardplus.compile(write(text))
        else:
            result = hardplus.compile(write(text), method="construct")
            oracle.assert_proof_holds(result, result.model, as_fractions(function), eps=1e-3)


def as_fractions(function):
    return lambda state: None if (value := function(state)) is None else Fraction(str(value))


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_means_the_same_however_it_is_saved(write, saving):
    rng = np.random.default_rng(1)
    for format in 2 * list(WRITERS):
        text, visible, function = WRITERS[format](rng, 1.0)
        assert_means(load_target(write(SAVINGS[saving](text))), visible, function)


@pytest.mark.parametrize("format", WRITERS)
def test_a_title_above_the_header_is_skipped(write, format):
    rng = np.random.default_rng(2)
    for title in "Étude numéro 7", "Results for 2026", "Run 1":
        text, visible, function = WRITERS[format](rng, 1.0)
        if not text.startswith("h "):
            assert_means(load_target(write(f"{title}\n\n{text}".encode("cp1252"))), visible, function)


def test_one_output_of_a_pla_with_its_dont_cares(write):
    rng = np.random.default_rng(3)
    for _ in range(60):
        text, kind, rows = random_pla_rows(rng)
        target = load_target(write(text), pla_output=1)
        values = {state: pla_outputs(kind, rows, state, 1) for state in oracle.states(3)}
        assert_means(target, 3, {state: 0 if 1 in each else None for state, each in values.items()}.get)
        assert free_states(target._graph).tolist() == [len(each) == 2 for each in values.values()]


@pytest.mark.parametrize("format", ["cnf", "wcnf", "opb", "pla", "uai"])
def test_a_file_with_counts_is_refused_wherever_it_is_cut(write, format):
    rng = np.random.default_rng(4)
    text = next(text for text, *_ in iter(lambda: WRITERS[format](rng, 1.0), None) if text[0] != "h" and len(text) > 30)
    whole = stored_values(load_target(write(text)))
    # A UAI file cut inside its last number is still a UAI file.
    for length in range(len(text.rstrip(".e0123456789E+-\n")) if format == "uai" else len(text)):
        with suppress(InputError):
            cut = load_target(write(text[:length]), format=format)
            assert stored_values(cut) == whole, text[:length]


def saved(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def samples(format, rng):
    if format in WRITERS:
        return WRITERS[format](rng, 1.0)[0].encode()
    if format == "expr":
        return b"2.5*a*b - c/3 + max(a, d)**2; (a ^ b) == c or not d; 0 < a + b % 2 + c <= 2 if d else ~a"
    if format == "npy":
        return saved(rng.normal(size=4) if rng.random() < 0.5 else rng.integers(0, 2, (3, 4), dtype=np.uint8))
    if format == "model":
        return (Path(__file__).parents[1] / "files" / "v1-parity.safetensors").read_bytes()
    model = dimod.BQM({"a": 1.5, 2: -1}, {("a", (1, 2)): 0.5}, 0.25, "SPIN")
    if rng.random() < 0.5:
        (model := dimod.CQM.from_bqm(model)).add_constraint([("a", 1), (2, 1)], "<=", 1, label="c")
    with model.to_file() as file:
        return file.read()


PIECES = [*b'0 1 - . ; , e9999 99999999999999999999 nan x ~ ( ) ** \0 \xff " % # [ .i h'.split(), b" ", b"\n", b"\t"]


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("format", [*WRITERS, "expr", "npy", "bqm", "model"])
def test_a_damaged_file_is_read_or_refused_by_name(write, format):
    rng, refused = np.random.default_rng(5), 0
    for turn in range(160):
        data = bytearray(samples(format, rng))
        for _ in range(rng.integers(1, 4)):
            start, piece = rng.integers(len(data) + 1), PIECES[rng.integers(len(PIECES))]
            data[start : start + rng.choice([0, len(piece), len(piece), 5])] = piece
        path = write(bytes(data))
        try:
            target = load_target(path, format=format if turn % 4 else None)
        except InputError as error:
            refused += 1
            assert error.file == str(path)  # noqa: PT017 - either outcome is right
        else:
            assert len(set(target.names)) == target.visible
    assert refused > 60
