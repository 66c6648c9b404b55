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


def drop_search_starts(family: str, document: dict[str, Any], arrays: object) -> None:
    """Up to format 2, a joint model kept where its search ended. No estimate or risk depends on that."""
    for fit in document.get("members", [document]):
        (fit.get("joint") or fit).pop("search", None)


class _SumsAsOr(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and is_condition(node.left) and is_condition(node.right):
            return ast.BoolOp(ast.Or(), [node.left, node.right])
        return node
