"""Writes the stubs that tell a type checker that a NumPy operand gives NumPy results.

The build runs `python -m tools.write_stubs FOLDER`, for the package in that folder.

In the source, `Array` and `ArrayLike` are `Any`. A stub repeats each signature once for every
form of result. It has no docstrings, as editors take those from the source beside it.
"""

import ast
import builtins
import importlib
import inspect
import os
import re
import sys
import textwrap
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

PACKAGES = ("pylossops", "pylossops.c_ops", "pylossops.distributed")

# The functions whose main operand is not their first argument.
MAIN_OPERANDS = {
    "cross_entropy_with_softmax_grad": "softmax",
    "max_pool_grad_with_argmax_v2": "grad",
}
# The keywords that add results, with what they add. Each overrides those before it.
FLAGS = {"return_log_prob": "Array", "return_grad": "Array", "return_hess": "Array, Array"}
# The losses whose `return_grad` adds something other than one array.
GRADIENTS = {
    "linear_cross_entropy": "tuple[Array, Array, Array | None]",
    "crf_loss": "tuple[Array, Array, Array | None, Array | None]",
}
# The losses that always have further results.
LOSS_RESULTS = {"pylossops.c_ops.nll_loss": "tuple[Loss, Array]"}

WIDTH = 100
HEADER = """\
# The build writes this file from the functions' own signatures.
"""


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    default: str | None
    keyword_only: bool

    def __str__(self) -> str:
        return f"{self.name}: {self.annotation}" + (f" = {self.default}" if self.default else "")


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, Parameter]
    result: str

    def changed(self, name: str, **fields: Any) -> "Signature":
        parameter = replace(self.parameters[name], **fields)
        return replace(self, parameters={**self.parameters, name: parameter})

    def limited(self, name: str, *values: object) -> "Signature":
        """The same, where `name` must be one of `values`."""
        texts, default = [literal(value) for value in values], self.parameters[name].default
        annotation = f"Literal[{', '.join(texts)}]"
        return self.changed(
            name, annotation=annotation, default=default if default in texts else None
        )


def literal(value: object) -> str:
    is_plain = value is None or isinstance(value, (int, float, str))
    return repr(value).replace("'", '"') if is_plain else "..."


def signature_of(function: Callable[..., Any]) -> Signature:
    """With the annotations as they are written, since most evaluate to `Any`."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(node, ast.FunctionDef)

    def text(annotation: ast.expr | None) -> str:
        assert annotation, f"{function.__name__} lacks an annotation"
        return ast.unparse(annotation).replace("'", '"')

    written = {each.arg: text(each.annotation) for each in node.args.args + node.args.kwonlyargs}
    parameters = {
        name: Parameter(
            name,
            written[name],
            None if each.default is each.empty else literal(each.default),
            each.kind is each.KEYWORD_ONLY,
        )
        for name, each in inspect.signature(function).parameters.items()
    }
    return Signature(parameters, text(node.returns))


def deciding_operand(name: str, signature: Signature) -> str:
    """The parameter whose library the results have."""
    parameters = signature.parameters
    if name.endswith("_"):  # it returns the operand that it overwrites
        for each in parameters.values():
            if each.annotation == "Array" or each.name == "out_grad":
                return each.name
    return MAIN_OPERANDS.get(name, next(iter(parameters)))


def for_numpy(name: str, signature: Signature) -> Signature:
    def narrowed(annotation: str) -> str:
        for alias, count in (("OutPair", 2), ("OutTriple", 3)):
            annotation = annotation.replace(alias, f"tuple[{', '.join(['Array | None'] * count)}]")
        return re.sub(r"\bArray\b", "NumPyArray", annotation)

    signature = signature.changed(deciding_operand(name, signature), annotation="NumPyArray")
    out = signature.parameters.get("out")
    if out and out.keyword_only:  # it is returned, whatever its library
        has_flags = FLAGS.keys() & signature.parameters.keys()
        annotation = "Array | tuple[Array | None, ...] | None" if has_flags else out.annotation
        signature = signature.changed("out", annotation=narrowed(annotation))
    return replace(signature, result=narrowed(signature.result))


def by_flags(name: str, signature: Signature) -> list[Signature]:
    """The form with no flag set, and then one for each flag."""
    flags = [flag for flag in FLAGS if flag in signature.parameters]
    forms = [signature]
    for flag in flags:
        result = f"tuple[{signature.result}, {GRADIENTS.get(name, FLAGS[flag])}]"
        forms = [form.limited(flag, False) for form in forms]
        flagged = replace(signature.limited(flag, True), result=result)
        if "wrt" in signature.parameters:  # which may leave any gradient out
            forms.append(flagged.changed("wrt", annotation="None"))
            optional = re.sub(r"Array\b(?! \|)", "Array | None", GRADIENTS[name])
            flagged = replace(flagged, result=f"tuple[{signature.result}, {optional}]")
        forms.append(flagged)
    return forms


def by_reduction(function: Callable[..., Any], signature: Signature) -> list[Signature]:
    if "reduction" not in signature.parameters or function.__name__.endswith("_grad"):
        return [signature]
    annotation = function.__annotations__["reduction"]
    choices = [
        choice
        for part in typing.get_args(annotation)
        for choice in typing.get_args(part) or [part]
        if choice != "none"
    ]
    result = LOSS_RESULTS.get(f"{function.__module__}.{function.__name__}", "Loss")
    return [
        replace(signature.limited("reduction", *values), result=result.replace("Loss", loss))
        for values, loss in ((choices, "NumPyScalar"), (["none"], "Array"))
    ]


def spellings(signature: Signature) -> Iterator[Signature]:
    """One that Python can parse, or two if a required parameter follows an optional one."""
    positional = [each for each in signature.parameters.values() if not each.keyword_only]
    last = max((i for i, each in enumerate(positional) if not each.default), default=0)
    by_position = by_keyword = signature
    for each in positional[:last]:
        by_position = by_position.changed(each.name, default=None)
    yield by_position
    if by_position != signature:
        for each in positional[last:]:
            by_keyword = by_keyword.changed(each.name, keyword_only=True)
        yield by_keyword


def overloads(function: Callable[..., Any]) -> list[Signature]:
    """The forms for an operand of unknown type, for NumPy, for other arrays, and for any call."""
    name, own = function.__name__, signature_of(function)
    if "Array" not in own.result:
        return [own]
    numpy = [
        spelling
        for reduced in by_reduction(function, own)
        for form in by_flags(name, reduced)
        for spelling in spellings(for_numpy(name, form))
    ]
    # For other arrays, a result that may be None is left as Any too.
    others = [
        replace(form, result=form.result.replace("Array | None", "Array"))
        for form in by_flags(name, own)[1:]
    ]
    untyped = own.changed(deciding_operand(name, own), annotation="Untyped")
    return [untyped, *numpy, *others, own]


def wrapped(start: str, items: list[str], end: str) -> str:
    if len(line := start + ", ".join(items) + end) <= WIDTH:
        return line
    lines = ["   "]
    for item in items:
        if len(f"{lines[-1]} {item},") > WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join([start, *lines, end])


def definition(name: str, signature: Signature) -> str:
    parameters = signature.parameters.values()
    keywords = [str(each) for each in parameters if each.keyword_only]
    items = [str(each) for each in parameters if not each.keyword_only]
    items += ["*", *keywords] if keywords else []
    return wrapped(f"def {name}(", items, f") -> {signature.result}: ...")


def home_of(name: str, function: Callable[..., Any]) -> str:
    """The module from which to import a name in one of the function's annotations."""
    for module in (builtins, typing, sys.modules["pylossops._types"]):
        if hasattr(module, name):
            return module.__name__
    return str(function.__globals__["__name__"])


def stub_of(package: ModuleType) -> str:
    imports: dict[str, set[str]] = {"typing": {"overload"}}
    blocks = ["__version__: str"] if hasattr(package, "__version__") else []
    for name in sorted(package.__all__):
        member = getattr(package, name)
        if inspect.ismodule(member):
            imports.setdefault(".", set()).add(f"{name} as {name}")
            continue
        forms = overloads(member)
        decorator = "@overload\n" if len(forms) > 1 else ""
        blocks.append("\n".join(decorator + definition(name, form) for form in forms))
        for form in forms:
            for text in (form.result, *(each.annotation for each in form.parameters.values())):
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.Name):
                        imports.setdefault(home_of(node.id, member), set()).add(node.id)
    lines = [
        wrapped(f"from {module} import (", sorted(imports[module]), ")")
        for module in sorted(imports.keys() - {"builtins"}, reverse=True)
    ]
    return "\n\n".join([HEADER + "\n".join(lines), *blocks]) + "\n"


def main(folder: str) -> None:
    # Only signatures are read, and the extension may have been built for another machine.
    sys.modules["pylossops._lossops"] = MagicMock(__spec__=..., __file__="_lossops")
    os.environ["PYLOSSOPS_NUM_THREADS"] = "1"  # which the extension would help to find
    for name in PACKAGES:
        path = Path(folder, *name.split("."), "__init__.pyi")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(stub_of(importlib.import_module(name)), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
