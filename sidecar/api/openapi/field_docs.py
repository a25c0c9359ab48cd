"""A field is described by the string beneath it. Python drops that, so it is read from the source."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def field_docs(model: type) -> dict[str, str]:
    """By field, inherited ones too."""
    docs: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("sidecar."):
            docs |= _classes_in(base.__module__).get(base.__name__, {})
    return docs


@cache
def _classes_in(module: str) -> dict[str, dict[str, str]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: _described(node) for node in tree.body if isinstance(node, ast.ClassDef)}


def _described(node: ast.ClassDef) -> dict[str, str]:
    docs = {}
    for pair in pairwise(node.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docs[name] = " ".join(text.split())
    return docs
