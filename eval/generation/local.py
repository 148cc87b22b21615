"""Has a model in this process write, greedily and in batches."""

import inspect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from ...errors import InputError, NotFinite, first_line
from ...progress import progress
from .reading import OPENS
from .writer import Prompt, Writer, Written

MOST_ROWS = 32  # in a batch
MOST_TOKENS = 2**15
UNBATCHED = ("rwkv",)  # in transformers, its step from a cache mixes the rows of a batch


class LocalWriter(Writer):
    """Of the model's own settings for generation only its end tokens count, so that nothing is sampled or penalised."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, context: int | None) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.context = context
        own = model.generation_config.eos_token_id
        own_ends = own if isinstance(own, list) else [own]
        self.ends = sorted({tokenizer.eos_token_id, *own_ends} - {None})

    def write(self, prompts: Sequence[Prompt]) -> list[Written | None]:
        rows = [self._encode(prompt) for prompt in prompts]
        replies: list[Written | None] = [None] * len(prompts)
        for batch, room, stop in progress(list(self._batches(prompts, rows)), "Writing", "batch"):
            for index, tokens in zip(batch, self._generate([rows[i] for i in batch], room, stop), strict=True):
                replies[index] = self._decode(rows[index], tokens, stop)
        return replies

    def _encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt.content, str):
            ids = self.tokenizer(prompt.content, verbose=False).input_ids
            return ids[:-1] if ids[-1] == self.tokenizer.eos_token_id else ids  # the text is not finished
        try:
            return self.tokenizer.apply_chat_template(prompt.content, add_generation_prompt=True, return_dict=False)
        except jinja2.TemplateError as error:
            raise InputError(f"the model's chat template fails: {first_line(error)}") from None

    def _batches(self, prompts: Sequence[Prompt], rows: list[list[int]]) -> Iterator[tuple[list[int], int, str | None]]:
        """Yields the numbers of prompts that can share a batch, with their room for tokens and their stop."""
        may_pad = _only_attends(self.model)
        most_rows = 1 if self.model.config.model_type in UNBATCHED else MOST_ROWS
        alike: dict[tuple[int, str | None, int], list[int]] = {}
        for index in sorted(range(len(rows)), key=lambda index: -len(rows[index])):
            size = len(rows[index])
            room = min(prompts[index].limit, self.context - size) if self.context else prompts[index].limit
            if room > 0:
                shared = room, prompts[index].stop, 0 if may_pad else size
                alike.setdefault(shared, []).append(index)
        for (room, stop, _), indices in alike.items():
            count = min(max(MOST_TOKENS // (len(rows[indices[0]]) + room), 1), most_rows)
            for start in range(0, len(indices), count):
                yield indices[start : start + count], room, stop

    def _generate(self, rows: list[list[int]], room: int, stop: str | None) -> list[list[int]]:
        width = max(map(len, rows))
        ids = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=self.model.device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=self.model.device)
        options: dict[str, Any] = {"stop_strings": stop, "tokenizer": self.tokenizer} if stop else {}
        base = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model  # under an adapter
        own = base.generation_config
        base.generation_config = GenerationConfig(eos_token_id=self.ends or None, pad_token_id=0, use_cache=True)
        try:
            output = self.model.generate(
                ids, attention_mask=mask, max_new_tokens=room, logits_processor=[_require_finite], **options
            )
        finally:
            base.generation_config = own
        return output[:, width:].tolist()

    def _decode(self, prompt: list[int], tokens: list[int], stop: str | None) -> Written:
        said = list(itertools.takewhile(lambda token: token not in self.ends, tokens))
        ended = len(said) < len(tokens)
        if stop and stop in self._text(said):  # padding follows
            spent = next(end for end in itertools.count() if stop in self._text(said[:end]))
            return Written(self._text(said).partition(stop)[0], False, spent)
        # It is decoded after the prompt's end, since a tokenizer may drop a leading space.
        before = self._text(prompt[-8:])
        text = self._text(prompt[-8:] + said)[len(before) :]
        opened = re.search(rf"(?:{OPENS})\s*$", before)  # by the chat template
        return Written(opened[0] + text if opened else text, not ended, len(said) + ended)

    def _text(self, tokens: list[int]) -> str:
        """Special tokens stay, since some of them mark the thinking."""
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


def _only_attends(model: PreTrainedModel) -> bool:
    """Padding changes the state of some recurrent layers, and the positions of a model that cannot be told them."""
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    has_positions = "position_ids" in inspect.signature(model.forward).parameters
    return has_positions and set(kinds) <= {"full_attention", "sliding_attention"}


def _require_finite(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    if not logits.amax(-1).isfinite().all():
        raise NotFinite("the model's logits are not finite, so it makes no prediction to score")
    return logits
