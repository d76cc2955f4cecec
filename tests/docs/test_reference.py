"""The API reference follows the docstrings, and they follow the signatures."""

import ast
import inspect
import re

import pytest

import gpu_ensembles
from gpu_ensembles import analysis, datasets
from scripts.api_reference import PAGE, exports, methods_of, parse, render

PUBLIC = [each for module in (gpu_ensembles, analysis, datasets) for each in exports(module)]
METHODS = [method for cls in filter(inspect.isclass, PUBLIC) for method in methods_of(cls)]
CALLABLES = {each.__qualname__: each for each in filter(callable, PUBLIC + METHODS)}


def described(thing):
    entries = parse(thing)[1]
    return [name for entry in entries if entry.section == "Parameters" for name in entry.names]


def test_the_page_is_current():
    is_current = PAGE.read_text("utf-8") == render()
    assert is_current, "docs/api.md is stale: run `make docs`."


def test_the_page_has_every_public_name():
    page, names = render(), [each.__name__ for each in filter(callable, PUBLIC)]
    assert [name for name in names if not re.search(rf"### {name}\n|[`.]{name}[(`]", page)] == []


@pytest.mark.parametrize(
    "name", [name for name, each in CALLABLES.items() if described(each) or hasattr(each, "fit")]
)
def test_parameters_match_the_signature(name):
    thing = CALLABLES[name]
    parameters = inspect.signature(thing).parameters
    assert sorted(described(thing)) == sorted(set(parameters) - {"self"})
    for parameter, default in re.findall(r"^(\w+) : .*, default=(.*)", inspect.getdoc(thing), re.M):
        assert ast.literal_eval(default) == parameters[parameter].default, parameter
