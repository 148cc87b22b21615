"""One exchange in the OpenAI protocol. The library `openai` sends it, and tries again after throttling or a fault."""

import http
from typing import Any
from urllib.parse import urlsplit

import openai
import pydantic

from ...errors import MAX_MESSAGE, StateTrackError
from .writer import Written

# Of the reasons that servers give for a reply's end:
FAILED = ("error", "abort", "content_filter", "insufficient_system_resource")
CUT_OFF = ("length", "model_length", "max_tokens")
SHORTEST_SECRET = 8  # a key such as "1" or "EMPTY" is none, and to blank it would change answers


class ServerError(StateTrackError):
    """A request got no reply."""


class _Part(pydantic.BaseModel):
    text: str = ""  # a part that holds thinking has none


class _Message(pydantic.BaseModel):
    content: str | list[_Part] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class _Choice(pydantic.BaseModel):
    text: str | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(pydantic.BaseModel):
    completion_tokens: int | None = None


class _Response(pydantic.BaseModel):
    choices: list[_Choice] = pydantic.Field(min_length=1)
    usage: _Usage | None = None
    model: str | None = None


class Connection:
    """It owns the key, which goes into one header and is blanked in all that comes back."""

    def __init__(self, base_url: str, key: str | None, retries: int, timeout: float) -> None:
        self.host = urlsplit(base_url).netloc
        self._key = key
        transport = openai.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": [self._set_headers]})
        self._client = openai.OpenAI(
            base_url=base_url, api_key="unused", max_retries=retries, timeout=timeout, http_client=transport
        )

    def ask(self, request: dict[str, Any]) -> tuple[Written, str | None]:
        """Returns the reply, and what the server calls the model."""
        path = "/chat/completions" if "messages" in request else "/completions"
        try:
            body = self._client.post(path, body=request, cast_to=str)
            response = _Response.model_validate_json(self._blanked(body))
        except openai.APIStatusError as error:
            raise ServerError(self._refusal(path, error.status_code, error.response.text)) from None
        except openai.APITimeoutError:
            raise ServerError(f"{self.host} gave no reply in time; --timeout allows more") from None
        except openai.APIError:
            raise ServerError(f"the connection to {self.host} failed") from None
        except pydantic.ValidationError:
            raise ServerError(f"{self.host} answered {path} with something other than a completion") from None
        choice = response.choices[0]
        if choice.finish_reason in FAILED or (choice.message is None and choice.text is None):
            raise ServerError(f"{self.host} gave up on a reply, for the reason {choice.finish_reason}")
        message = choice.message or _Message(content=choice.text)
        tokens = response.usage.completion_tokens if response.usage else None
        reasoning = message.reasoning_content or message.reasoning or ""
        return Written(message.text, choice.finish_reason in CUT_OFF, tokens, reasoning), response.model

    def _set_headers(self, request: Any) -> None:
        """Replaces the library's, which hold whatever keys, projects and headers it finds in the environment."""
        request.headers.clear()
        request.headers["Host"] = request.url.netloc.decode()
        request.headers["User-Agent"] = "statetrack"
        request.headers["Content-Type"] = request.headers["Accept"] = "application/json"
        request.headers["Content-Length"] = str(len(request.content))
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _refusal(self, path: str, status: int, body: str) -> str:
        start = f"{self.host} answered {path} with status {status}"
        if status in (http.HTTPStatus.UNAUTHORIZED, http.HTTPStatus.FORBIDDEN):  # its words may quote part of the key
            return f"{start}: {'it refuses the key' if self._key else 'name the variable of a key in --api_key_env'}"
        said = " ".join(self._blanked(body).split())[: MAX_MESSAGE // 4]
        if status == http.HTTPStatus.NOT_FOUND:
            said += " (most addresses end in /v1, and a server that only chats needs --generate)"
        return f"{start}: {said}"

    def _blanked(self, text: str) -> str:
        if not self._key or len(self._key) < SHORTEST_SECRET:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")
