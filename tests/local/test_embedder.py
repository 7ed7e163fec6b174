"""The real all-MiniLM-L6-v2 on ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from halo_cli.backbone.local import embedder

pytestmark = pytest.mark.slow

TEXTS = ["I never eat meat.", "The user is a vegetarian.", "The train leaves at noon."]


@pytest.fixture(scope="module")
def embed():
    return embedder.load("all-MiniLM-L6-v2")


def test_vectors_have_unit_length_and_follow_meaning(embed):
    vectors = np.array(embed(TEXTS))
    assert vectors.shape == (3, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.25


def test_it_agrees_with_sentence_transformers(embed):
    """The expected similarities are those that sentence-transformers' documentation prints."""
    vectors = np.array(
        embed(["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."])
    )
    assert vectors[1:] @ vectors[0] == pytest.approx([0.6660, 0.1046], abs=1e-3)


def test_both_names_mean_one_model(embed):
    assert embedder.load("sentence-transformers/all-MiniLM-L6-v2")(TEXTS) == embed(TEXTS)


def test_a_vector_depends_on_neither_batch_nor_thread(embed):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda text: embed([text])[0], TEXTS)) == embed(TEXTS)


def test_the_first_256_tokens_are_read(embed):
    assert embed(["word " * 200 + "cat"]) != embed(["word " * 200 + "dog"])
    assert embed(["word " * 600 + "cat"]) == embed(["word " * 600 + "dog"])


def test_odd_texts_have_vectors(embed):
    assert embed([]) == []
    assert np.isfinite(embed(["", " ", "\ud83d", "\x00"])).all()
