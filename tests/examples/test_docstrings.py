"""The examples in docstrings run, on the package as it is installed."""

import doctest
import importlib
import pkgutil

import pytest

import selreport

MODULES = ["selreport", *(m.name for m in pkgutil.walk_packages(selreport.__path__, "selreport."))]
EXAMPLES = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
]


def test_the_examples_are_found():
    assert "selreport.procedures.sets.grid" in [test.name for test in EXAMPLES]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda test: test.name)
def test_an_example_prints_what_it_says(example):
    assert doctest.DocTestRunner().run(example).failed == 0
