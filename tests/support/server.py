"""A stand-in for a server of the OpenAI protocol, on loopback."""

import contextlib
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def asked(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def solved(body):
    """Runs the statements of the last transcript in the prompt, and returns what the last of them prints."""
    transcript = [part for part in asked(body).split("\n\n") if ">>> " in part][-1]
    *statements, last = re.findall(r"^>>> (.*)", transcript, re.M)
    output, names = io.StringIO(), {}
    exec("\n".join(statements), {"print": lambda *values: None}, names)
    exec(last, {"print": lambda *values: print(*values, file=output)}, names)
    return output.getvalue().split()[-1]


def completion(body, text, finish_reason="stop", tokens=5, model="mock", **further):
    choice = {"message": {"role": "assistant", "content": text} | further} if "messages" in body else {"text": text}
    usage = {"usage": {"completion_tokens": tokens}} if tokens else {}
    return 200, {"model": model, "choices": [choice | {"finish_reason": finish_reason}]} | usage


def right(body):
    is_question = "Answer:" in asked(body)
    return completion(body, f"Answer: **{solved(body)}**" if is_question else f" {solved(body)}\n>>>")


@contextlib.contextmanager
def mock_server():
    """Its `reply` is given each request's body, and returns a status, a body and perhaps headers."""
    mock = SimpleNamespace(reply=right, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
            status, content, *headers = mock.reply(body)
            if status is None:  # the connection is lost
                return
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            self.send_response(status)
            usual = {"Content-Type": "application/json", "Content-Length": len(data), "retry-after-ms": 1}
            for name, value in (usual | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 64

    with Listener(("127.0.0.1", 0), Handler) as listener:
        mock.url = f"http://127.0.0.1:{listener.server_port}/v1"
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mock
        finally:
            listener.shutdown()
