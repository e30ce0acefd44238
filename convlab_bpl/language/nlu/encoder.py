"""A frozen pretrained text encoder."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from convlab_bpl.errors import InputError

_BATCH_SIZE = 64


class Encoder:
    """The model with the Hugging Face name or the directory `name`. It is not thread-safe."""

    def __init__(self, name: str) -> None:
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            self._load_model(name, local_files_only=True)
        except (OSError, ValueError):
            # Only the first start needs the network.
            try:
                self._load_model(name, local_files_only=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"cannot load the encoder {name!r}. Use `--nlu rules`, which needs no model, "
                    f"or `--nlu encoder:DIRECTORY`. The cause: {str(error).splitlines()[0]}"
                ) from error
        digest = hashlib.sha256()
        for parameter_name, parameter in self._model.named_parameters():
            # A checkpoint may lack the unused pooler, which is then initialized at random.
            if not parameter_name.startswith("pooler"):
                digest.update(parameter.detach().contiguous().numpy())
        self.digest = digest.hexdigest()

    def _load_model(self, name: str, local_files_only: bool) -> None:
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        options: dict[str, Any] = {"local_files_only": local_files_only}
        self._model = AutoModel.from_pretrained(source, use_safetensors=True, **options).float()
        self._tokenizer = AutoTokenizer.from_pretrained(source, **options)
        # The lower half of the layers classifies clauses as accurately as all, in half the time.
        layer_count, verbosity = self._model.config.num_hidden_layers, logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        self._lower_layers = AutoModel.from_pretrained(
            source, use_safetensors=True, num_hidden_layers=(layer_count + 1) // 2, **options
        ).float()
        logging.set_verbosity(verbosity)

    def encode_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """Return the unit mean of each phrase's last layer, shape (phrase, dim)."""
        states = dict(self._iter_states(self._model, [[phrase] for phrase in phrases]))
        return np.array([states[index][0] for index in range(len(phrases))])

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Return the middle layer's mean and then each word's state, shape (1 + word, dim)."""
        states = dict(self._iter_states(self._lower_layers, sentences))
        return [states[index] for index in range(len(sentences))]

    def _iter_states(
        self, model: torch.nn.Module, sentences: Sequence[Sequence[str]]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield unit states by index. A batch has sentences of one length, so none is padded."""
        if not sentences:
            return
        inputs = self._tokenizer(
            list(map(list, sentences)), is_split_into_words=True, truncation=True
        )
        lengths = [len(ids) for ids in inputs["input_ids"]]
        for _, group in groupby(np.argsort(lengths).tolist(), lengths.__getitem__):
            indices = list(group)
            for offset in range(0, len(indices), _BATCH_SIZE):
                batch = indices[offset : offset + _BATCH_SIZE]
                with torch.inference_mode():
                    input_ids = torch.tensor([inputs["input_ids"][index] for index in batch])
                    states = model(input_ids=input_ids).last_hidden_state.numpy()
                for index, state in zip(batch, states, strict=True):
                    word_ids = np.array(inputs.word_ids(index), float)
                    mask = word_ids == np.arange(len(sentences[index]))[:, None]
                    sums = np.vstack([state.sum(axis=0), mask.astype(np.float32) @ state])
                    yield index, sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)
