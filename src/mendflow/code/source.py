"""Reads a body's own source, for what a replay would do again or do differently."""

import ast
import asyncio
import builtins
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from mendflow.code.decorators import StepFunction, step
from mendflow.code.each import each as loop_over
from mendflow.definition.checks.findings import WarningName

_USE_A_STEP = "do it in a step"
# A pattern for the full name of what is called, what that does, and what to do instead.
_UNSTEADY = (
    (
        r"time\.(time|monotonic|perf_counter)(_ns)?|datetime\.date(time)?\.(now|utcnow|today)|django\.utils\.timezone\.now",
        "reads the clock",
        "use `mendflow.now()`",
    ),
    (r"time\.sleep", "holds up every run", "use `await mendflow.sleep(...)`"),
    (r"uuid\.uuid[1467]", "is random", "use `mendflow.uuid()`"),
    (r"_?random\.(?!Random$).*|secrets\.(token_.*|rand.*|choice)|(os|posix)\.urandom", "is random", _USE_A_STEP),
    (
        r"_?io\.open|(os|posix)\.(listdir|scandir|walk|stat|remove|unlink|rename|mkdir|makedirs)|os\.path\.(exists|isfile)"
        r"|(shutil|tempfile|glob)\..*|.*\.(read|write)_(text|bytes)",
        "uses files",
        _USE_A_STEP,
    ),
    (r"subprocess\.(run|call|check_.*|Popen)|(os|posix)\.system", "starts a program", _USE_A_STEP),
    (
        r"(socket|smtplib|ftplib|aiohttp|urllib3|urllib\.request|http\.client)\..*"
        r"|(requests|httpx)\.(.*\.)?(get|post|put|patch|delete|head|request|stream|Session|(Async)?Client)",
        "uses the network",
        _USE_A_STEP,
    ),
)
_LOCK_MODULES = ("asyncio.locks", "asyncio.queues", "_thread", "threading")
_CHANGING = ("add", "append", "discard", "extend", "insert", "pop", "remove", "setdefault", "update")  # methods
_UNKNOWN = object()


class Remark(NamedTuple):
    """Something on a line of the body. It is an error if it has no warning's name."""

    line: int
    name: WarningName | None
    message: str


class Source:
    """A body's syntax tree, which is empty if its text is not at hand. Nothing of the body is run."""

    def __init__(self, body: Callable[..., object]) -> None:
        function = inspect.unwrap(body)
        self.text, self.first_line, statements = "", 1, list[ast.stmt]()
        with suppress(OSError, SyntaxError):
            linecache.checkcache(function.__code__.co_filename)
            lines, self.first_line = inspect.getsourcelines(function)
            self.text = "".join(lines)
            tree = ast.parse("if 1:\n" + self.text if self.text[:1].isspace() else "\n" + self.text)
            ast.increment_lineno(tree, self.first_line - 2)
            statements = next((each.body for each in ast.walk(tree) if isinstance(each, ast.AsyncFunctionDef)), [])
        code = function.__code__
        self._scope: dict[str, Any] = vars(builtins) | function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is not assigned yet
                self._scope[name] = cell.cell_contents
        self._scope |= dict.fromkeys((*code.co_varnames, *code.co_cellvars), _UNKNOWN)
        self._nodes = [node for statement in statements for node in self._own(statement)]
        self._imported = {
            alias.asname or alias.name: f"{node.module}.{alias.name}"
            if isinstance(node, ast.ImportFrom)
            else alias.name
            for node in self._nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }

    def _own(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node and its parts, without what runs as a step."""
        decorators = (getattr(each, "func", each) for each in getattr(node, "decorator_list", ()))
        if any(self._value(each) is step for each in decorators):
            return
        yield node
        if not (isinstance(node, ast.Call) and self._value(node.func) is step):
            for part in ast.iter_child_nodes(node):
                yield from self._own(part)

    def _value(self, node: ast.AST) -> Any:
        """What a name stands for. Only modules and classes are asked for attributes, as others may compute them."""
        if isinstance(node, ast.Attribute) and issubclass(type(owner := self._value(node.value)), ModuleType | type):
            return getattr(owner, node.attr, _UNKNOWN)
        return self._scope.get(node.id, _UNKNOWN) if isinstance(node, ast.Name) else _UNKNOWN

    def _full_name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._full_name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name) and node.id in self._imported:
            return self._imported[node.id]
        kind = type(value := self._value(node))
        if issubclass(kind, ModuleType):
            return str(value.__name__)
        if issubclass(kind, type) or kind.__name__ in ("function", "method", "builtin_function_or_method"):
            return f"{value.__module__ or type(value.__self__).__module__}.{value.__name__}"
        return "?"

    def remarks(self) -> Iterator[Remark]:
        """What `check` reports."""
        for node in self._nodes:
            if isinstance(node, ast.Name | ast.Attribute) and type(self._value(node)).__module__ in _LOCK_MODULES:
                message = f"`{ast.unparse(node)}` is shared between runs, and a replay cannot wait for it again; "
                yield Remark(node.lineno, "unsteady-body", message + "make it in the body, or use `concurrency`")
            if isinstance(node, ast.Call):
                yield from self._of_call(node)

    def _of_call(self, call: ast.Call) -> Iterator[Remark]:
        called, name = self._value(call.func), self._full_name(call.func)
        if called is step:
            yield from self._of_inline_step(call)
        elif called is asyncio.as_completed and call.args and any(map(self._is_coroutine, self._items(call.args[0]))):
            message = "`as_completed` starts these coroutines in an order that differs between processes; "
            yield Remark(call.lineno, "unsteady-body", message + "wrap each in `asyncio.create_task` first")
        elif called is loop_over:
            yield from self._of_each(call)
        elif type(called) is not StepFunction:
            for pattern, does, remedy in _UNSTEADY:
                if re.fullmatch(pattern, name):
                    message = f"`{ast.unparse(call.func)}` {does}, and a replay runs the body again; {remedy}"
                    yield Remark(call.lineno, "unsteady-body", message)

    def _of_each(self, call: ast.Call) -> Iterator[Remark]:
        """The redrive of a parked item runs no other item, so it does not see what those have changed."""
        if not any(key.arg == "on_error" and ast.unparse(key.value) == "'break'" for key in call.keywords):
            return
        given = {ast.unparse(node) for node in (*call.args[1:], *(key.value for key in call.keywords))}
        for function in self._nodes:
            for name in (
                _shared(function) if isinstance(function, ast.AsyncFunctionDef) and function.name in given else ()
            ):
                message = f"the items share `{name}`, and the redrive of a parked one does not run the others; "
                yield Remark(
                    call.lineno, "unsteady-body", message + "work it out before the loop, as part of each item"
                )

    def _of_inline_step(self, call: ast.Call) -> Iterator[Remark]:
        """One that is made outside a body is checked as its module is imported."""
        keys = {each.arg: self._value(each.value) for each in call.keywords if each.arg in ("undo", "verify")}
        values = [*map(self._value, call.args), *keys.values()]
        if keys and len(call.args) == 1 and all(each is not _UNKNOWN for each in values):
            try:
                step(values[0], **keys)
            except (TypeError, ValueError) as error:
                yield Remark(call.lineno, None, str(error))

    def _items(self, node: ast.expr) -> list[ast.expr]:
        """The expressions that give the items of a collection, which may have been assigned to a name."""
        if isinstance(node, ast.Name):
            assignments = (each for each in self._nodes if isinstance(each, ast.Assign))
            values = (each.value for each in assignments if ast.unparse(each.targets[0]) == node.id)
            return [item for value in values if not isinstance(value, ast.Name) for item in self._items(value)]
        return (
            [node.elt] if isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp) else getattr(node, "elts", [])
        )

    def _is_coroutine(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call):
            return False
        inner = {each.name for each in self._nodes if isinstance(each, ast.AsyncFunctionDef)}
        called = self._value(node.func)
        return ast.unparse(node.func) in inner or (inspect.isfunction(called) and inspect.iscoroutinefunction(called))

    def caught(self) -> list[type[Exception]]:
        """The classes that its `except` clauses name."""
        types = (node.type for node in self._nodes if isinstance(node, ast.ExceptHandler) and node.type)
        values = (self._value(each) for type in types for each in getattr(type, "elts", [type]))
        return list(dict.fromkeys(each for each in values if isinstance(each, type) and issubclass(each, Exception)))


def _shared(function: ast.AsyncFunctionDef) -> list[str]:
    """The outer variables that the function both changes and reads."""
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    outer = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    own = {node.id for node in names if isinstance(node.ctx, ast.Store)} - outer
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    changing = [
        node.value
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript)
        and (isinstance(node.ctx, ast.Store) or getattr(node, "attr", None) in _CHANGING)
    ]
    changed = outer | {node.id for node in names if node in changing}
    read = {node.id for node in names if isinstance(node.ctx, ast.Load) and node not in changing}
    return sorted(changed & read - own)
