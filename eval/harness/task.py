"""The class of the harness's tasks. The harness loads this file by its path."""

from collections.abc import Callable
from typing import Any

from lm_eval.api.task import ConfigurableTask

from statetrack.errors import InputError
from statetrack.eval.harness.rows import load
from statetrack.eval.harness.subject import Subject


class BlindTraces(ConfigurableTask):
    """It makes each whole prompt as `statetrack eval` does, with the few shots and the chat template in it."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.subject = Subject(config["metadata"])
        config = {name: value for name, value in config.items() if name != "class"}
        if "generation_kwargs" in config:
            config["generation_kwargs"] |= self.subject.plain_greedy()
        super().__init__(config=config)

    def download(self, dataset_kwargs: dict[str, Any], **asking: Any) -> None:
        chosen = {name: x for name, x in self.config.metadata.items() if name in ("task_settings", "lengths", "traces")}
        self.dataset = {"test": load(self.subject, **dataset_kwargs, **chosen, **asking)}

    def build_all_requests(
        self, *, chat_template: Callable[..., Any] | None = None, system_instruction: str | None = None, **options: Any
    ) -> None:
        if system_instruction:
            raise InputError("statetrack's tasks take no system instruction, since `statetrack eval` gives none")
        if chat_template and not isinstance(chat_template([{"role": "user", "content": "?"}]), str):
            raise InputError(
                "statetrack's tasks have a model continue a text, which a chat server cannot; "
                "score it with `statetrack eval --base_url URL --generate`"
            )
        if chat_template or self.config.num_fewshot:
            shots = self.config.num_fewshot or 0
            self.download(self.config.dataset_kwargs, num_fewshot=shots, chat_template=bool(chat_template))
        # The harness's cache knows a task only by its name, and would serve the traces of other lengths or tokenizers.
        super().build_all_requests(**options | {"cache_requests": False})

    def fewshot_docs(self) -> None:
        return None

    def fewshot_context(self, doc: dict[str, Any], *_: Any, **__: Any) -> str:
        return self.doc_to_text(doc)
