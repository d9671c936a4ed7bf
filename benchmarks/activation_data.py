"""The arrays of the activations' rows, which our calls and the peers' share."""

import functools
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .activation_table import DOMAINS, Activation


class Data:
    """The arrays of one size and type, which all their rows share. They are made on first use."""

    def __init__(self, normal: Callable[[int], Any]) -> None:
        self.upstream = normal(1)
        self._inputs = functools.cache(lambda domain: DOMAINS[domain](normal(0)))
        self._results = functools.cache(self._forward)

    def _forward(self, name: str, domain: str) -> Any:
        return getattr(pylossops, name)(self._inputs(domain))

    def array(self, activation: Activation, name: str) -> Any:
        if name in ("g", "out_grad"):
            return self.upstream
        if name == "y":
            return self._results(activation.name, activation.domain)
        x = self._inputs(activation.domain)
        return np.e ** -abs(x) if name == "decay" else x


def op_name(activation: Activation, is_gradient: bool) -> str:
    return activation.name + ("_grad" if is_gradient else "")


def our_call(activation: Activation, is_gradient: bool, data: Data) -> "partial[Any]":
    op = getattr(pylossops, op_name(activation, is_gradient))
    names = [p.name for p in inspect.signature(op).parameters.values() if p.default is p.empty]
    unread = "y" if "x" in names else None
    return partial(op, *(None if n == unread else data.array(activation, n) for n in names))
