"""Answers as JSON."""

from __future__ import annotations

import msgspec
import numpy as np


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


to_json = msgspec.json.Encoder(enc_hook=_plain).encode
