"""Replaces the model client of this name, which needs torch: the gateway's embedder answers instead.

It has only what AiGet calls.
"""

import os
from types import SimpleNamespace

import numpy as np
import requests


class Tensor(np.ndarray):
    def topk(self, k):
        return SimpleNamespace(indices=np.argsort(-self, kind="stable")[:k])

    def cpu(self):
        return self

    def numpy(self):
        return np.asarray(self)


class SentenceTransformer:
    def __init__(self, name):
        self.name = name

    def encode(self, sentences, convert_to_tensor=False):
        response = requests.post(
            f"{os.environ['OPENAI_BASE_URL']}/embeddings",
            headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
            json={"model": self.name, "input": sentences},
        )
        response.raise_for_status()
        return np.array([row["embedding"] for row in response.json()["data"]]).view(Tensor)


def _cos_sim(left, right):
    left, right = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (left, right))
    return left @ right.T


util = SimpleNamespace(cos_sim=_cos_sim)
