"""Gives every trial the same random numbers, so that an edit's effect stands out."""

from __future__ import annotations

import os
import sys
import zlib
from contextlib import contextmanager
from typing import Any, Callable, Iterator, NamedTuple

from . import witness
from .patching import Hooks

HOOKS = Hooks("a trial's seeds", "steps")


class Generator(NamedTuple):
    seed: Callable[[int], object]
    get: Callable[[], Any]
    set: Callable[[Any], object]


_generators: list[Generator] = []


def of(*key: object) -> int:
    """A seed for this rank."""
    return zlib.crc32(repr((os.environ.get("RANK"), key)).encode()) >> 1


def add(generator: Generator) -> None:
    """Seeds a global generator. The script's own seed comes later, and so wins."""
    _generators.append(generator)
    generator.seed(of())


@contextmanager
def apart(*key: object) -> Iterator[None]:
    """The block draws by its key, whatever was drawn before, and shifts no later draw."""
    states = []
    with witness.current.own_work():
        seed = of(*key)
        for generator in _generators:
            states.append((generator, generator.get()))
            generator.seed(seed)
    try:
        yield
    finally:
        with witness.current.own_work():
            for generator, state in states:
                generator.set(state)


def _on_numpy(module: Any) -> None:
    import random

    add(Generator(module.seed, module.get_state, module.set_state))
    # A generator that is made without a seed gets its entropy here.
    vars(sys.modules[module.SeedSequence.__module__])["randbits"] = random.getrandbits


HOOKS.on_import(
    "random", lambda module: add(Generator(module.seed, module.getstate, module.setstate))
)
HOOKS.on_import("numpy.random", _on_numpy)
