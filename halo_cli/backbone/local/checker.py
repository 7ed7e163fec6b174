"""The reference checker: does a reply say what the item's reference says?"""

import threading
from collections.abc import Callable
from pathlib import Path

from halo_cli.backbone.local.runtime import prepare, thread_count
from halo_cli.backbone.local.source import find_source
from halo_cli.base.errors import Stopped
from halo_plugin.language.text import valid_text

_PROMPT = (
    "Premise: Q: {question} A: {reply}\nHypothesis: {reference}\n"
    "Does the premise entail the hypothesis? Answer yes or no."
)
# In characters. flan-t5 was trained on about 2,000, so a longer reply is read in overlapping passages.
QUESTION_LENGTH, _PASSAGE_LENGTH, _OVERLAP = 500, 1200, 200


def load(name: str) -> Callable[[str, str, str], float]:
    """Return a function of (question, reply, reference): the log-odds that the reply entails it."""
    prepare()
    from halo_cli.backbone.local import convert_t5
    from halo_cli.backbone.local.weights import convert_once

    folder = convert_once(find_source(name), "ctranslate2", convert_t5.convert)
    try:
        return _ReferenceChecker(folder)
    except (OSError, RuntimeError, ValueError) as error:
        raise Stopped(f"local:{name} did not load: {error}. Delete {folder} to convert it again.") from error


class _ReferenceChecker:
    def __init__(self, folder: Path) -> None:
        from ctranslate2 import Translator
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        self._model = Translator(str(folder), compute_type="auto", intra_threads=thread_count())
        self._lock = threading.Lock()
        self._yes, self._no = (self._tokenizer.encode(word).ids[0] for word in ("yes", "no"))

    def __call__(self, question: str, reply: str, reference: str) -> float:
        starts = range(0, max(len(reply) - _OVERLAP, 1), _PASSAGE_LENGTH - _OVERLAP)
        passages = [reply[start : start + _PASSAGE_LENGTH] for start in starts]
        question = question[-QUESTION_LENGTH:]
        prompts = [_PROMPT.format(question=question, reply=text, reference=reference) for text in passages]
        return max(map(self._log_odds, prompts))

    def _log_odds(self, prompt: str) -> float:
        import numpy as np

        with self._lock:
            token_ids = self._tokenizer.encode(valid_text(prompt)).ids
            tokens = self._tokenizer.decode_tokens(token_ids)
            [result] = self._model.translate_batch(
                [tokens], beam_size=1, max_decoding_length=1, return_logits_vocab=True
            )
        logits = np.asarray(result.logits[0][0]).ravel()
        return float(logits[self._yes] - logits[self._no])
