"""Finds a generator of steps that is called and then never run.

Calling a generator function runs none of its code. So `journal.get(...)` without `yield from`
reads nothing, raises nothing, and gives an object that is always true. mypy catches that where the
value is used as a row. This catches the rest: a value that is dropped, tested, compared, or
returned as a generator's own result.

It goes by the types that mypy infers, so a method called `get` on a dict is no false alarm.
"""

from mypy import build, nodes, types
from mypy.find_sources import create_source_list
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions
from mypy.traverser import all_return_statements, has_yield_expression, has_yield_from_expression


def forgotten_steps(*paths):
    """The `file:line` of each such place in these files or packages."""
    options = Options()
    options.preserve_asts = options.export_types = True
    options.incremental = False
    sources = create_source_list(list(map(str, paths)), options)
    result = build.build(sources, options)
    found = set()
    for source in sources:
        tree = result.files[source.module]
        for expression in _misused(tree):
            kind = types.get_proper_type(result.types.get(expression))
            if _is_steps(kind):
                found.add((source.path, expression.line))
    return [f"{file}:{line}" for file, line in sorted(found)]


def _is_steps(kind):
    """Steps are sent answers of any type, which tells them from other generators."""
    if not (isinstance(kind, types.Instance) and kind.type.name == "Generator"):
        return False
    return isinstance(types.get_proper_type(kind.args[1]), types.AnyType)


def _misused(tree):
    """The calls and names whose value is not run, handed to someone else, or given a name."""
    expressions = get_subexpressions(tree)
    used = set()
    for each in expressions:
        match each:
            case nodes.YieldFromExpr() | nodes.MemberExpr():
                used.update(_branches(each.expr))
            case nodes.CallExpr():
                used.update(branch for argument in each.args for branch in _branches(argument))
            case nodes.LambdaExpr():
                used.update(_branches(each.expr()))
    for statement in _statements(tree.defs):
        match statement:
            case nodes.AssignmentStmt():
                used.update([*statement.lvalues, *_branches(statement.rvalue)])
            case nodes.ForStmt():
                used.add(statement.expr)
            case nodes.FuncDef() if not _yields(statement):  # it hands steps to its caller
                for returned in all_return_statements(statement):
                    used.update(_branches(returned.expr))
    kinds = nodes.CallExpr | nodes.NameExpr
    return [each for each in expressions if isinstance(each, kinds) and each not in used]


def _yields(function):
    return has_yield_expression(function) or has_yield_from_expression(function)


def _branches(expression):
    if isinstance(expression, nodes.ConditionalExpr):
        return _branches(expression.if_expr) + _branches(expression.else_expr)
    return [expression]


def _statements(inside):
    for node in inside:
        if isinstance(node, list):
            yield from _statements(node)
        elif node is not None:
            yield node
            fields = ("func", "defs", "body", "bodies", "handlers", "else_body", "finally_body")
            yield from _statements([getattr(node, field, None) for field in fields])
