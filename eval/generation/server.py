"""A model behind a server of the OpenAI protocol."""

import importlib.util
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from ...errors import InputError, StateTrackError
from ...progress import progress
from ...settings.validation import checked, require
from ...storage.files import json_checksum, read_json
from .saved import SavedReplies
from .writer import Prompt, Writer, Written

logger = logging.getLogger(__name__)
ADDRESS = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[^\s?#]*)?", re.I)
OURS = ("model", "messages", "prompt", "stream", "n", "echo")  # fields of a request that the user cannot set


@checked()
class Server:
    """A served model, which `score` and `sweep_lengths` take in place of a loaded one."""

    name: str
    """What the server calls the model."""
    base_url: str
    """Ask this server of the OpenAI protocol, such as http://localhost:8000/v1, for the model named MODEL."""
    api_key_env: str | None = None
    """The environment variable that holds the server's key. Without it, no key is sent."""
    api: Literal["chat", "completions"] | None = None
    """The server's endpoint. Default: chat with --generate, and otherwise completions."""
    request_settings: dict[str, JsonValue] = field(default_factory=dict)
    """Further fields of each request, such as temperature=0.6. The value null leaves a field out."""
    concurrency: Annotated[int, Field(ge=1, le=512)] = 8
    """How many requests are sent at once."""
    retries: Annotated[int, Field(ge=0, le=100)] = 5
    """How often a request is sent again, after throttling, a server's error or a lost connection."""
    timeout: Annotated[float, Field(gt=0)] = 600
    """The seconds that a reply may take."""
    replies_dir: str | Path | None = None
    """Keep the server's replies in this folder for good. By default they are kept only until the run finishes."""

    def __post_init__(self) -> None:
        if not ADDRESS.fullmatch(self.base_url):  # it is not quoted, since it may hold a key
            raise InputError(
                "base_url must be like http://localhost:8000/v1, with no user, password or query; "
                "name the variable of a key in --api_key_env"
            )
        for name in self.request_settings:
            require("a request setting", name, name not in OURS, f"none of {', '.join(OURS)}")

    @property
    def config(self) -> SimpleNamespace:
        """It is known only if the model's name is a folder on this machine."""
        file = Path(self.name, "config.json")
        return SimpleNamespace(trained_on=read_json(file).get("trained_on") if file.is_file() else None)

    def key(self) -> str | None:
        """Its errors do not quote the variable's name, which may be a key that was given by mistake."""
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError("api_key_env must be the name of an environment variable that holds a key, on one line")
        return key

    @contextmanager
    def connected(self) -> Iterator["ServedWriter"]:
        """The block is one run. If it ends in an error, the next run takes up its replies."""
        writer = ServedWriter(self)
        yield writer
        writer.saved.finish()
        if writer.saved.reused:
            logger.warning("Replies taken from an earlier run, under the same name: %d.", writer.saved.reused)


class ServedWriter(Writer):
    """Sends the requests that have no saved reply, several at a time. It returns every reply, or raises."""

    def __init__(self, server: Server) -> None:
        if not importlib.util.find_spec("openai"):
            raise InputError("asking a server needs the package openai: pip install 'statetrack[served]'")
        from .protocol import Connection

        self.server = server
        self.config = server.config
        self.connection = Connection(server.base_url, server.key(), server.retries, server.timeout)
        served = [server.base_url.rstrip("/"), server.name, _files_of(Path(server.name))]
        self.saved = SavedReplies(server.replies_dir, served)
        self._failure: Exception | None = None
        self._samples: Counter[str] = Counter()  # by the checksum of their request

    def write(self, prompts: Sequence[Prompt]) -> list[Written | None]:
        requests = [self._request(prompt) for prompt in prompts]
        names = [self._name(request) for request in requests]
        missing = {name: request for name, request in zip(names, requests, strict=True) if not self.saved.find(name)}
        with ThreadPool(self.server.concurrency) as pool:  # which, unlike an executor, does not hold up an interrupt
            for _ in progress(pool.imap_unordered(self._ask, missing.items()), "Asking", "reply", total=len(missing)):
                pass
        if self._failure:
            raise StateTrackError(
                f"{self._failure}. There is no score. The same command goes on from the replies so far, "
                f"which are in {self.saved.folder}"
            )
        return [self.saved.find(name) for name in names]

    def _name(self, request: dict[str, Any]) -> str:
        """Equal requests share a reply, unless it is sampled: an interval counts each trace as a draw of its own."""
        name = json_checksum(request)
        if request.get("temperature") == 0:
            return name
        self._samples[name] += 1
        return f"{name}-{self._samples[name]}"

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        request = {
            "model": self.server.name,
            "prompt" if isinstance(prompt.content, str) else "messages": prompt.content,
            "max_tokens": None if "max_completion_tokens" in self.server.request_settings else prompt.limit,
            "temperature": 0,
            "stop": [prompt.stop] if prompt.stop else None,
        }
        return {name: value for name, value in (request | self.server.request_settings).items() if value is not None}

    def _ask(self, named: tuple[str, dict[str, Any]]) -> None:
        """After a failure nothing more is sent, but the replies that are on their way are still saved."""
        if self._failure:
            return
        name, request = named
        try:
            reply, model = self.connection.ask(request)
            if self.saved.earlier_models and model not in self.saved.earlier_models:
                raise InputError("the server has another model than in the run that stopped; delete that run's replies")
            self.saved.save(name, reply, model)
        except StateTrackError as error:
            self._failure = self._failure or error


def _files_of(folder: Path) -> list[tuple[str, int]]:
    """Where a model's name is a folder on this machine, new weights in it make another model."""
    return sorted((file.name, file.stat().st_mtime_ns) for file in folder.glob("*.safetensors"))
