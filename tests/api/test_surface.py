"""The public names: each has an example that runs, and a signature that can be read."""

import doctest
import inspect

import pytest

import hardplus


def public_callables():
    for name in hardplus.__all__:
        value = getattr(hardplus, name)
        if inspect.isfunction(value) or value in (hardplus.RBM, hardplus.Target):
            yield name, value
        if value in (hardplus.RBM, hardplus.Target):
            methods = inspect.getmembers(value, inspect.isroutine)
            yield from ((f"{name}.{key}", method) for key, method in methods if not key.startswith("_"))


CALLABLES = dict(public_callables())


@pytest.mark.parametrize("name", CALLABLES)
def test_the_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLABLES[name]), {}, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("name", CALLABLES)
def test_no_annotation_is_too_long_to_read(name):
    parameters = inspect.signature(CALLABLES[name]).parameters.values()
    assert max((len(str(parameter)) for parameter in parameters), default=0) <= 100
