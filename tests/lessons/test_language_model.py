"""The language model of lesson 23, as the stand-in and with its real weights."""

import huggingface_hub.constants
import numpy as np
import pytest
from lessons.reading import LESSONS, read, tagged

(LESSON,) = (path for path in LESSONS if path.stem.startswith("23-"))


def define_model():
    """Run just the cells that load and define the model, and return their names."""
    notebook, names = read(LESSON), {}
    for cell in tagged(notebook, "parameters") + tagged(notebook, "model"):
        exec(cell.source, names)
    return names


@pytest.fixture
def stand_in(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    names = define_model()
    assert "Offline" in capsys.readouterr().out
    return names


@pytest.fixture(scope="module")
def pretrained():
    names = define_model()
    if names["folder"] is None:
        pytest.skip("there is no network")
    return names


def logits_of(lesson, format, tokens, first):
    """The `first` tokens go in together, and the others one by one."""
    model, cache = lesson["models"][format], lesson["new_cache"](len(tokens))
    parts = [(0, first), *((i, i + 1) for i in range(first, len(tokens)))]
    return np.vstack([lesson["logits_after"](model, tokens[a:b], cache, a) for a, b in parts])


def test_the_cache_changes_nothing(stand_in):
    tokens = stand_in["to_tokens"]("A few letters")
    together = logits_of(stand_in, "float32", tokens, len(tokens))
    np.testing.assert_allclose(logits_of(stand_in, "float32", tokens, 3), together, atol=1e-3)


@pytest.mark.parametrize("format", ["float32", "Q8_0", "Q4_0"])
def test_the_real_model_answers_a_question(pretrained, format):
    question = pretrained["chat"]("What is the capital of France?")
    answer = pretrained["generate"](pretrained["models"][format], question, 7)
    assert "Paris" in pretrained["to_text"](answer)


@pytest.mark.parametrize("kind", ["stand_in", "pretrained"])
def test_the_float_model_is_pytorchs(kind, request):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    lesson = request.getfixturevalue(kind)
    if kind == "pretrained":
        model = transformers.LlamaForCausalLM.from_pretrained(lesson["folder"], dtype=torch.float32)
    else:
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**lesson["config"]))
        weights = lesson["weights"] | {"lm_head.weight": lesson["embedding"]}
        model.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
    tokens = lesson["chat"]("Why is the sky blue?")
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].numpy()
    got = logits_of(lesson, "float32", tokens, len(tokens) - 2)
    np.testing.assert_allclose(got, expected, atol=2e-3)
