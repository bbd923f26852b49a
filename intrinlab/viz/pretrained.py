"""The files of a lesson's pretrained model, from the Hugging Face hub or the reader's folder."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

import intrinlab as il
from intrinlab.errors import check_type
from intrinlab.support.extras import require


def model_folder(source: str | os.PathLike[str], *files: str) -> Path | None:
    """Return a folder that holds `files`, or None if the hub is needed and cannot be reached.

    `source` is a folder, or a model's name on the Hugging Face hub, such as
    "timm/resnet18.a1_in1k". Its files are then fetched once, with a progress bar, into the hub's
    own cache.

    >>> viz.model_folder(".").is_dir()
    True
    """
    check_type("source", source, str | os.PathLike, "a model's name or a folder")
    folder = Path(source).expanduser()
    if not folder.is_dir():
        hub, errors = (require(x, "lab") for x in ("huggingface_hub", "huggingface_hub.errors"))
        try:
            for name in files or ["config.json"]:
                folder = Path(hub.hf_hub_download(os.fspath(source), name).removesuffix(name))
        except errors.LocalEntryNotFoundError:
            return None
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise il.ArgumentValueError(
                f"source {source} is no folder, and the hub does not give its {name}: {error}"
            ) from None
    for name in files:
        if not (folder / name).is_file():
            raise il.ArgumentValueError(f"source: the folder {source} has no {name}")
    return folder


def model_weights(source: str | os.PathLike[str]) -> dict[str, np.ndarray] | None:
    """Return the arrays in a model's "model.safetensors" by their names, as float32.

    `source` is as for `model_folder`, and so is the meaning of None.

    >>> from safetensors.numpy import save_file
    >>> save_file({"bias": np.float16([1, 2])}, "model.safetensors")
    >>> viz.model_weights(".")
    {'bias': array([1., 2.], dtype=float32)}
    """
    folder = model_folder(source, "model.safetensors")
    if folder is None:
        return None
    require("ml_dtypes", "bfloat16")  # which teaches NumPy bfloat16
    try:
        arrays = require("safetensors.numpy", "lab").load_file(folder / "model.safetensors")
    except require("safetensors", "lab").SafetensorError as error:
        raise il.ArgumentValueError(f"source: model.safetensors is damaged: {error}") from None
    return {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
