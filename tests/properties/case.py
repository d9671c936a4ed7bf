"""Makes the call that a seed stands for, and holds its outcome to the contract."""

import functools
import inspect
import operator
import re
from dataclasses import replace

import numpy as np
import pytest

import pylossops
from pylossops.cuda import DeviceArray
from pylossops.testing._expected import flattened
from tests.oracle import assert_expected, expected_of, result_dtypes
from tests.support import assert_same_bits

from . import (
    activations,
    class_parallel,
    images,
    pointwise,
    pooling,
    row_losses,
    sequences,
    sigmoid_loss,
    softmax_loss,
    swiglu,
)
from .draw import Draw
from .mistakes import misshape, mistake
from .operands import Memory, Operand, read, torch

# A family's share of the cases follows its options and paths, and not its count of names.
FAMILIES = {activations: 30, sigmoid_loss: 11, softmax_loss: 26, class_parallel: 13, pooling: 12}
FAMILIES |= {pointwise: 6 + 2 * len(pointwise.GENERATORS), swiglu: 3, row_losses: 30}
FAMILIES |= {images: 9, sequences: 18}
GENERATORS = {name: each for family in FAMILIES for name, each in family.GENERATORS.items()}
_signature = functools.cache(inspect.signature)


def _given(value):
    if isinstance(value, tuple):
        return tuple(map(_given, value))
    return value.given if isinstance(value, Operand) else value


class Case:
    def __init__(self, seed, on_gpu):
        self.draw = draw = Draw(seed)
        (family,) = draw.choices(list(FAMILIES), list(FAMILIES.values()))
        self.name = draw.choice(list(family.GENERATORS))
        self.function = operator.attrgetter(self.name)(pylossops)
        self.parameters = _signature(self.function).parameters
        self.memory = Memory(draw, on_gpu)
        self.arguments, self.outs, self.spoiled = {}, [], None
        self.exemptions = set()  # those that the results needed

    def __str__(self):
        return f"{self.name}({', '.join(f'{k}={v!r:.400}' for k, v in self.arguments.items())})"

    def run(self):
        """Returns the exception that was rightly raised, or None after a right result."""
        draw = self.draw
        with np.errstate(all="ignore"):
            self._draw_arguments()
            refusal = self._consult_reference()
        self._draw_out()
        if not refusal and draw.chance(0.12):
            self.spoiled, wrong, refusal = mistake(
                draw, self.parameters, self.arguments, self.results
            )
            self.arguments[self.spoiled] = wrong
        self._remember()
        pylossops.set_num_threads(draw.one_of(1, 2, 3, 8))
        if refusal:
            self._check_refusal(refusal)
            return refusal
        results = self._check_results()
        if not self.memory.on_gpu:
            pylossops.set_num_threads(draw.one_of(1, 2, 5))
            for first, second in zip(results, self._results(), strict=True):
                assert_same_bits(first, read(second))
        return None

    def _draw_arguments(self):
        draw = self.draw
        self.call = call = GENERATORS[self.name](draw, self.name)
        for name, value in call.arguments.items():
            if isinstance(value, np.ndarray):
                if name != call.main and draw.chance(0.02):
                    value = misshape(draw, value)
                value = self.memory.input(value, self.name.endswith("_") and name == call.main)
            self.arguments[name] = value
        self.inputs = {k: v for k, v in self.arguments.items() if isinstance(v, Operand)}
        self.main = self.inputs[call.main]
        device = draw.one_of(None, "cpu"), draw.one_of("cuda", "cuda:0")
        self.arguments["device"] = device[self.memory.on_gpu]
        if isinstance(self.main.given, DeviceArray):
            self.arguments["device"] = None

    def _consult_reference(self):
        """Finds each result's values, bound and dtype, or returns the exception."""
        plain = {k: p.default for k, p in self.parameters.items() if p.default is not p.empty}
        plain |= self.arguments | {name: read(each.given) for name, each in self.inputs.items()}
        plain.pop("group", None)
        name = self.name.removeprefix("distributed.")
        try:
            self.expected = expected_of(name, **plain)
        except ValueError:
            self.results = []
            return ValueError
        if self.call.is_exact:
            self.expected = [replace(each, allowed=0 * each.allowed) for each in self.expected]
        dtypes = result_dtypes(name, self.expected, plain)
        self.results = [(e.want.shape, d) for e, d in zip(self.expected, dtypes, strict=True)]
        self.reduces = plain.get("reduction", "none") != "none" and not name.endswith("_grad")
        return None

    def _draw_out(self):
        draw, unused = self.draw, dict(self.inputs)
        self.separate = []
        if "out" not in self.parameters:
            self.outs = [self.main] if self.name.endswith("_") else [None] * len(self.results)
            return
        self.outs = [None] * len(self.results)
        if draw.chance(0.5):
            return
        for index, (shape, dtype) in enumerate(self.results):
            if draw.chance(0.8):
                self.outs[index], shared = self.memory.output(shape, dtype, unused)
                self.separate += [] if shared else [self.outs[index]]
        if self.outs:
            alone = len(self.outs) == 1 and draw.chance(0.9)
            self.arguments["out"] = self.outs[0] if alone else tuple(self.outs)

    def _call(self):
        """With some of the arguments by position."""
        arguments, leading = {k: _given(v) for k, v in self.arguments.items()}, []
        for name, parameter in list(self.parameters.items())[: self.draw.randint(0, 10)]:
            if name not in arguments or parameter.kind is parameter.KEYWORD_ONLY:
                break
            leading.append(arguments.pop(name))
        with np.errstate(all="raise"):
            return self.function(*leading, **arguments)

    def _results(self):
        return [each for each in flattened(self._call()) if each is not None]

    def _remember(self):
        self.buffers = [buffer.copy() for buffer in self.memory.buffers]
        operands = [*self.inputs.values(), *filter(None, self.outs)]
        self.before = {each: read(each.given) for each in operands}

    def _check_nothing_changed_but(self, written):
        """Also puts those back as they were."""
        for each, before in self.before.items():
            if each in written and each.view is not None:
                each.view[...] = before
            elif each not in written and each.view is None:
                assert_same_bits(read(each.given), before)
        for now, before in zip(self.memory.buffers, self.buffers, strict=True):
            assert np.array_equal(now, before), "an input, or memory beside an operand, was changed"

    def _check_refusal(self, kind):
        with pytest.raises(kind) as caught:
            self._call()
        argument = self.spoiled or "|".join(self.parameters)
        message = str(caught.value)
        assert re.match(
            rf"({self.name}|{self.function.__name__})\(\): .*\b({argument})\b", message
        ), message
        self._check_nothing_changed_but(self.separate)

    def _library(self, index):
        for library in (DeviceArray, torch.Tensor if torch else ()):
            if isinstance(self.main.given, library):
                return library
        return np.generic if self.reduces and index == 0 else np.ndarray

    def _check_results(self):
        returned = self._results()
        results = [read(each) for each in returned]
        assert [(each.shape, each.dtype) for each in results] == self.results
        for index, (each, out) in enumerate(zip(returned, self.outs, strict=True)):
            assert each is out.given if out else isinstance(each, self._library(index)), type(each)
        for got, expected in zip(results, self.expected, strict=True):
            self.exemptions |= assert_expected(got, expected, may_exempt=True)
        self._check_nothing_changed_but(self.outs)
        return results
