"""Bayesian networks in BIF, and UAI networks whose variables have any number of values."""

import math

import numpy as np
import pytest
from meanings import log_weights_by_value

import hardplus
from hardplus import InputError, load_target

BIF = """network unknown {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable O2 {
  type discrete [ 3 ] { <5, >=7.5, Asy/Patch };
}
probability ( rain ) {
  table 0.25, 0.75;
}
probability ( O2 | rain ) {
  (no) 0.0, 0.6, 0.4;
  (yes) 0.5, 0.3, 0.2;
}
"""
OLD_BIF = """My network
// A comment { with; marks
network "Wet" { property "version = {1; 2}" ; }
PROBABILITY ( "O2" "rain" ) { table 0.5 0 0.3 .6 2e-1 0.4 ; }
variable "rain" { type discrete[2] { "yes" "no" }; /* two
values */ property position = (1, 2) ; }
variable "O2" { type discrete[3] { "<5" ">=7.5" "Asy/Patch" }; }
probability ( "rain" ) { default 0.25 0.75; }
"""
JOINT = [0.125, 0.075, 0.05, 0, 0.45, 0.3]
UAI = "BAYES\n3\n2 3 1\n2\n2 2 0\n2 0 1\n\n2\n0.25 0.75\n\n6\n0.5 0.3 0.2\n0 0.6 0.4\n"


@pytest.mark.parametrize("encoding", ["auto", "binary", "one-hot", "domain-wall"])
@pytest.mark.parametrize("text", [BIF, OLD_BIF, BIF.replace("(no)", "default"), UAI])
def test_a_network_is_the_product_of_its_tables(write, text, encoding):
    target = load_target(write(text), encoding=encoding)
    np.testing.assert_allclose(np.exp(list(log_weights_by_value(target).values())), JOINT)
    assert not target.warnings


def test_evidence_takes_the_files_own_values(write):
    write("2 1 2 2 0", "n.uai.evid")
    for target in load_target(write(BIF), evidence="O2=Asy/Patch"), load_target(write(UAI, "n.uai")):
        assert hardplus.log_z(hardplus.compile(target, eps=1e-7).model).value == pytest.approx(math.log(0.35))
    with pytest.raises(InputError, match="has 3 states, so it cannot be 3"):
        load_target(write(UAI, "n.uai"), evidence=write("1 1 3", "other"))


def test_rows_are_taken_as_written(write):
    assert not load_target(write(BIF.replace("0.75", "0.74996"))).warnings
    target = load_target(write(BIF.replace("0.75", "0.5")))
    assert "rows of rain do not sum to 1" in target.warnings[0]
    assert log_weights_by_value(target)["no", ">=7.5"] == pytest.approx(math.log(0.3))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[ 3 ]", "[ 4 ]", "line 7: .*declares 4 values"),
        ("discrete [ 2 ] { yes, no }", "continuous", "line 4: .*type discrete"),
        ("variable O2", "variable rain", "line 6: .*twice"),
        ("O2 | rain", "O2 | snow", "line 12: .*no variable 'snow'"),
        ("O2 | rain", "rain | O2", "line 12: .*two probability blocks"),
        ("(no)", "(yes)", "line 14: .*given before"),
        ("(no)", "(maybe)", "line 13: .*no value 'maybe'"),
        ("  (no) 0.0, 0.6, 0.4;\n", "", r"line 12: .*for \(no\) are missing"),
        ("0.0, 0.6", "0.6", "line 13: expected 3 probabilities"),
        ("0.0, 0.6", "-0.1, 0.6", "line 13: .*negative"),
        ("0.75;", "0.75", "line 10: .*';'"),
        ("( rain ) {\n  table", "( rain | O2 ) {\n  default", "cycle"),
        ("probability ( rain )", "potential ( rain )", "line 9: expected network"),
    ],
)
def test_a_bad_network_names_its_cause(write, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load_target(write(BIF.replace(old, new), "n.bif"))


def test_a_network_cut_anywhere_is_refused(write):
    for length in range(len(BIF) - 1):
        with pytest.raises(InputError):
            load_target(write(BIF[:length], "n.bif"))


def test_a_network_that_is_not_binary_is_no_model(write):
    with pytest.raises(InputError, match="variable 1 is not binary"):
        hardplus.load(write(UAI, "n.uai"))
