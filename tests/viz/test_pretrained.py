"""A model's files come from a folder or from the hub, and a missing network is no error."""

import huggingface_hub.constants
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support import assert_same

import intrinlab as il
from intrinlab import viz


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


def test_weights_from_a_folder_become_float32(tmp_path):
    save_file({"w": np.array([[1.5, -3]], ml_dtypes.bfloat16)}, tmp_path / "model.safetensors")
    assert_same(viz.model_weights(tmp_path)["w"], np.float32([[1.5, -3]]))
    assert viz.model_folder(str(tmp_path), "model.safetensors") == tmp_path


def test_offline_there_is_no_model():
    assert viz.model_weights("timm/resnet18.a1_in1k") is None


def test_a_wrong_source_is_named(tmp_path):
    with pytest.raises(il.ArgumentValueError, match=r"has no model\.safetensors"):
        viz.model_weights(tmp_path)
    with pytest.raises(il.ArgumentValueError, match="is no folder"):
        viz.model_weights(tmp_path / "misspelt")
    (tmp_path / "model.safetensors").write_text("not weights")
    with pytest.raises(il.ArgumentValueError, match="damaged"):
        viz.model_weights(tmp_path)
    with pytest.raises(il.ArgumentTypeError, match="source must be"):
        viz.model_weights(None)
