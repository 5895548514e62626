"""Parse a skill's source without running it, and check it against the rules for skills."""

import ast
import hashlib
import math
import re
import symtable
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import Any

from pipeline.errors import nearest

MOST_CHARACTERS = 8_000  # in one skill
_BUILTINS = frozenset(
    """abs all any bool dict enumerate filter float int isinstance len list map max min print range
    repr reversed round set sorted str sum tuple zip
    Exception IndexError KeyError RuntimeError TypeError ValueError""".split()  # noqa: SIM905
)
_REFUSED: dict[type[ast.AST], str] = {
    ast.Import: "import",
    ast.ImportFrom: "import",
    ast.Global: "use global",
    ast.ClassDef: "define a class",
    ast.AsyncFunctionDef: "be async",
    ast.Await: "be async",
    ast.Yield: "yield",
    ast.YieldFrom: "yield",
}


class BadCode(Exception):
    """The source is not Python, or breaks a rule for skills. `line` is where."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line or 1


@dataclass(frozen=True)
class Skill:
    """A checked skill: one Python function that is offered as a browser action."""

    name: str
    source: str
    summary: str  # the first paragraph of its docstring
    signature: Signature  # its annotations are text
    needs: frozenset[str]  # the actions and skills that it names
    line: int
    origin: dict[str, Any] = field(default_factory=dict)

    @property
    def call(self) -> str:
        """The skill's name and parameters, as in `assign(title, user)`."""
        return f"{self.name}({', '.join(self.signature.parameters)})"

    @property
    def digest(self) -> str:
        """A hash of the source, which changes when the skill is edited."""
        return hashlib.sha256(self.source.encode()).hexdigest()[:16]

    @property
    def returns(self) -> bool:
        """Whether its code can return a value."""
        nodes = ast.walk(statements(self.source)[0])
        return any(isinstance(node, ast.Return) and node.value for node in nodes)

    def check_needs(self, known: Collection[str]) -> None:
        """Raise BadCode if the skill uses a name that is not in `known`."""
        for name in sorted(self.needs.difference(known)):
            cause = f'{self.name} uses "{name}", which is not among a skill\'s actions.'
            raise BadCode(cause + nearest(name, known), self.line)


def statements(text: str) -> list[ast.stmt]:
    """Parse source into its top-level statements, or raise BadCode."""
    if odd := re.search("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise BadCode(f"it holds the character {odd[0]!a}. Save it as plain UTF-8.", line)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except SyntaxError as error:
        raise BadCode(f"it is not Python: {error.msg}.", error.lineno) from None
    except (RecursionError, MemoryError):
        raise BadCode("it is nested too deeply.") from None


def read_skill(text: str, node: ast.stmt) -> Skill:
    """Return the skill that this statement of `text` defines."""
    for inner in ast.walk(node):
        if type(inner) in _REFUSED:
            raise BadCode(f"a skill can't {_REFUSED[type(inner)]}.", getattr(inner, "lineno", 1))
        if isinstance(inner, ast.Attribute) and inner.attr.startswith("_"):
            raise BadCode(f"a skill can't reach the attribute {inner.attr}.", inner.lineno)
    if not isinstance(node, ast.FunctionDef) or node.decorator_list:
        raise BadCode("only plain function definitions are allowed here.", node.lineno)
    source = "\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno])
    if len(source) > MOST_CHARACTERS:
        raise BadCode(f"{node.name} is over {MOST_CHARACTERS:,} characters. Split it.", node.lineno)
    if node.name in _BUILTINS or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", node.name):
        raise BadCode(f"a skill can't be named {node.name}.", node.lineno)
    if not (doc := ast.get_docstring(node)):
        raise BadCode(f"{node.name} needs a docstring that says what it does.", node.lineno)
    try:
        with warnings.catch_warnings(action="ignore"):
            scopes = symtable.symtable(source, node.name, "exec").get_children()
    except (SyntaxError, RecursionError) as error:
        raise BadCode(f"{node.name} is not Python: {error.args[0]}.", node.lineno) from None
    needs = frozenset(_globals(scopes)) - _BUILTINS
    summary = " ".join(doc.split("\n\n")[0].split())[:300]
    return Skill(node.name, source, summary, _signature(node), needs, node.lineno)


def _globals(scopes: list[symtable.SymbolTable]) -> Iterator[str]:
    for scope in scopes:
        yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
        yield from _globals(scope.get_children())


def _signature(node: ast.FunctionDef) -> Signature:
    given = node.args
    if given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs:
        raise BadCode(f"{node.name} may have only plain parameters, without * or /.", node.lineno)
    try:
        values = [literal(default) for default in given.defaults]
    except ValueError:
        raise BadCode(f"the defaults of {node.name} must be plain values.", node.lineno) from None
    defaults = [Parameter.empty] * (len(given.args) - len(values)) + values
    return Signature(
        [
            Parameter(
                arg.arg,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=default,
                annotation=ast.unparse(arg.annotation) if arg.annotation else Parameter.empty,
            )
            for arg, default in zip(given.args, defaults, strict=True)
        ]
    )


def literal(node: ast.expr) -> Any:
    """Return a literal text, number, boolean, None or list of them, or raise ValueError."""
    if isinstance(node, ast.List | ast.Tuple):
        return [literal(item) for item in node.elts]
    value = ast.literal_eval(node) if isinstance(node, ast.Constant | ast.UnaryOp) else node
    if not isinstance(value, str | int | float | None) or value in (math.inf, -math.inf):
        raise ValueError
    return value
