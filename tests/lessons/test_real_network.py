"""The ResNet of lesson 22 with its real weights. `test_playing.py` runs it offline."""

import numpy as np
import pytest
from lessons.reading import LESSONS, read, tagged

from intrinlab import viz

(LESSON,) = (path for path in LESSONS if path.stem.startswith("22-"))


@pytest.fixture(scope="module")
def lesson():
    """The names that the cells which load and define the model leave."""
    notebook, names = read(LESSON), {}
    exec(tagged(notebook, "parameters")[0].source, names)
    if viz.model_folder(names["model"], "model.safetensors") is None:
        pytest.skip("there is no network")
    for cell in tagged(notebook, "model"):
        exec(cell.source, names)
    return names


def test_eight_bits_see_what_floats_do(lesson):
    floats, integers = lesson["float_scores"], lesson["byte_scores"]
    names = lesson["class_names"](len(floats))
    assert names[floats.argmax()] == names[integers.argmax()] == "bow tie"
    assert np.corrcoef(floats, integers)[0, 1] > 0.97


def test_the_float_model_is_pytorchs(lesson):
    torch = pytest.importorskip("torch")
    f, weights = torch.nn.functional, {k: torch.tensor(w) for k, w in lesson["weights"].items()}

    def layer(x, conv, norm, stride, padding):
        x = f.conv2d(x, weights[f"{conv}.weight"], None, stride, padding)
        parts = "running_mean", "running_var", "weight", "bias"
        return f.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = torch.tensor(lesson["as_input"](lesson["photo"])).permute(0, 3, 1, 2)
    x = f.max_pool2d(layer(x, "conv1", "bn1", 2, 3).relu(), 3, 2, 1)
    for stage, index in np.ndindex(4, 2):
        at, stride = f"layer{stage + 1}.{index}.", 2 if stage and not index else 1
        y = layer(x, at + "conv1", at + "bn1", stride, 1).relu()
        if stride == 2:
            x = layer(x, at + "downsample.0", at + "downsample.1", 2, 0)
        x = (x + layer(y, at + "conv2", at + "bn2", 1, 1)).relu()
    expected = f.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])[0]
    np.testing.assert_allclose(lesson["float_scores"], expected, atol=1e-3)
