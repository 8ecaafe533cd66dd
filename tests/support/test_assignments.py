"""One parser reads `--given` and `--evidence`."""

import pytest

import hardplus
from hardplus._support.assignments import read_given, split_pairs

NAMES = ["a", "b", "carry in", "(2, 3)", "city", "city=San Francisco", "age >= 30", "p;q", "caf\u00e9"]


@pytest.mark.parametrize(
    "text", ["a=1,b=0", "a=1;b=0", "a=1 b=0", " a = 1 ,  b = 0 ;", ",a=TRUE\nb=false", "a=1,,b=0,a=1", "a =1; b= 0"]
)
def test_both_options_take_every_separator(text):
    assert read_given(text, NAMES) == {0: 1, 1: 0}
    target = hardplus.Target.from_expression("a + b <= 2")
    assert hardplus.load_target(target, evidence=text).description.endswith("a=1, b=0")


@pytest.mark.parametrize("separator", [",", ";", " ", ", "])
@pytest.mark.parametrize("name", [*NAMES[1:], "cafe\u0301"])
def test_a_name_may_hold_a_separator(name, separator):
    position = NAMES.index(name) if name in NAMES else len(NAMES) - 1
    assert read_given(f"a=1{separator}{name}=0", NAMES) == {0: 1, position: 0}
    assert read_given(f"{name} = 1{separator}a=0", NAMES) == {0: 0, position: 1}


@pytest.mark.parametrize("separator", [",", ";", " "])
def test_a_pair_is_cut_at_its_first_sign(separator):
    pairs = [("CO2Report", ">=7.5"), ("LowerBodyO2", "<5"), ("XrayReport", "Asy/Patchy"), ("town", "New York")]
    assert list(split_pairs(separator.join(map("=".join, pairs)), [], "given")) == pairs


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a", "look like"), ("a=", "look like"), ("=1", "look like"), ("a=1 b", "0 or 1"), ("cary in=1", "mean carry in")],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(hardplus.InputError, match=cause):
        read_given(text, NAMES)
