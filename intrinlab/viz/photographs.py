"""The lessons' photograph, or the reader's own in the same form."""

from __future__ import annotations

import os
from numbers import Integral
from typing import IO, Any

import numpy as np

import intrinlab as il
from intrinlab.support.extras import require


def photograph(
    source: str | os.PathLike[str] | IO[bytes] | None = None,
    size: int | tuple[int, int] | None = None,
) -> np.ndarray:
    """A picture as a uint8 array of shape (height, width, 3): upright RGB, on white if see-through.

    `source` is the path or open file of any picture that Pillow reads. None is matplotlib's
    portrait of Grace Hopper, which is 600 high and 512 wide.

    A number for `size` shrinks a larger picture until no side is longer. `(height, width)` scales
    the picture to cover that shape, and cuts off what is left over on both sides.

    >>> viz.photograph(size=300).shape
    (300, 256, 3)
    """
    sides = size if isinstance(size, tuple | list) and len(size) == 2 else [size]
    if size is not None and not all(isinstance(x, Integral) and int(x) > 0 for x in sides):
        raise il.ArgumentValueError(
            f"size must be a positive integer or (height, width), not {size!r}"
        )
    if source is None:
        source = require("matplotlib.cbook").get_sample_data("grace_hopper.jpg", asfileobj=False)
    image = _as_rgb(_open(source))
    box = require("PIL.Image").Resampling.BOX
    if isinstance(size, tuple | list):
        height, width = size
        image = require("PIL.ImageOps").fit(image, (width, height), box)
    elif size is not None:
        image.thumbnail((size, size), box, reducing_gap=None)
    return np.array(image)


def _open(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        source = os.path.expanduser(source)
    elif not hasattr(source, "read"):
        raise il.ArgumentTypeError(f"source must be a path or a file, not {type(source).__name__}")
    pillow = require("PIL.Image")
    try:
        with pillow.open(source) as image:
            return require("PIL.ImageOps").exif_transpose(image)
    except FileNotFoundError:
        raise il.ArgumentValueError(f"source: there is no file {os.path.abspath(source)}") from None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise il.ArgumentValueError(f"source cannot be read as a picture: {error}") from None


def _as_rgb(image: Any) -> Any:
    pillow = require("PIL.Image")
    if image.mode.startswith(("I", "F")):  # Pillow would clip these deep greys at 255
        image = pillow.fromarray(_deep_grey_as_bytes(image))
    white = pillow.new("RGBA", image.size, "white")
    return pillow.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _deep_grey_as_bytes(image: Any) -> np.ndarray:
    """White is the first of the usual full scales that holds every value."""
    values = np.nan_to_num(np.asarray(image, np.float64), posinf=0).clip(0)
    scales = [65535] if image.mode.startswith("I;16") else [1, 255, 65535, values.max()]
    white = next(scale for scale in scales if values.max() <= scale)
    if "transparency" in image.info:
        values[values == image.info["transparency"]] = white
    return np.round(values * (255 / white)).astype(np.uint8)
