"""What keeps the meaning of a fit that was saved in an older format."""

import ast
from typing import Any

from cohortwatch.formula.expressions import is_condition, parse


def keep_sums_of_conditions(family: str, document: Any, arrays: object) -> None:
    """In format 1, (a > 1) + (b > 1) meant "or". Each factor that has such a sum gets the formula that says so."""
    if isinstance(document, dict) and {"label", "kind", "knots"} <= set(document):
        written = ast.unparse(parse(document["label"]))
        if (meant := ast.unparse(_SumsAsOr().visit(ast.parse(written)))) != written:
            document["formula"] = meant
    elif isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            keep_sums_of_conditions(family, part, arrays)


class _SumsAsOr(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and is_condition(node.left) and is_condition(node.right):
            return ast.BoolOp(ast.Or(), [node.left, node.right])
        return node
