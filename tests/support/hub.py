"""A stand-in for the Hub, on loopback, that the real clients can push to and load from."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN, READ_TOKEN = "hf_standInWriteToken", "hf_standInReadToken"
FINE_TOKEN, FINE_READ_TOKEN, OAUTH_TOKEN = "hf_standInFineToken", "hf_standInFineReadToken", "hf_standInOAuthToken"
ROLES = {"org": "write", "private-org": "admin", "read-org": "read"}  # of the user "me"
PRIVATE_BY_DEFAULT = "private-org"
KIND, REPO = r"(model|dataset|space)s/", r"([\w.-]+/[\w.-]+)"


def fine_grained(*permissions):
    scope = {"entity": {"type": "user", "name": "me"}, "permissions": permissions}
    return {"accessToken": {"role": "fineGrained", "fineGrained": {"global": ["post.write"], "scoped": [scope]}}}


# For each token, how the Hub describes it and the namespaces that it lets it write to.
TOKENS = {
    TOKEN: ({"accessToken": {"role": "write"}}, ["me", "org", "private-org"]),
    READ_TOKEN: ({"accessToken": {"role": "read"}}, []),
    FINE_TOKEN: (fine_grained("repo.content.read", "repo.write"), ["me"]),
    FINE_READ_TOKEN: (fine_grained("repo.content.read", "discussion.write"), []),
    OAUTH_TOKEN: ({"type": "oauth"}, ["me"]),
}


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    commits: int = 0

    @property
    def sha(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs = {}, {}
        self.drop_uploads = False
        self.card_errors = []
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        path, size = unquote(urlsplit(self.path).path), int(self.headers.get("Content-Length", 0))
        if self.command == "PUT" and self.server.drop_uploads:
            self.rfile.read(size // 2)
            return self.connection.close()
        self.body, self.token = self.rfile.read(size), self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.command == "POST" and self.token not in TOKENS and not path.endswith("paths-info/main"):
            return self.reply({"error": f"Invalid token {self.token}"}, 401)
        for pattern, method in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                arguments = match.groups()
                if REPO in pattern:
                    kind, name, *rest = arguments
                    if (repo := self.server.repos.get((kind or "model", name))) is None:
                        return self.reply({}, 404, X_Error_Code="RepoNotFound")
                    if method in WRITING and not self.may_write(name):
                        return self.reply({"error": f"No write access to {name}"}, 403)
                    arguments = (repo, name, *rest)
                return method(self, *arguments)
        self.reply({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def may_write(self, name):
        _, namespaces = TOKENS[self.token]
        return name.partition("/")[0] in namespaces

    def whoami(self):
        if self.token not in TOKENS:
            return self.reply({"error": f"Invalid token {self.token}"}, 401)
        auth, _ = TOKENS[self.token]
        organisations = [{"name": name, "roleInOrg": role} for name, role in ROLES.items()]
        self.reply({"name": "me", "orgs": organisations, "auth": auth})

    def create(self):
        request = json.loads(self.body)
        kind, namespace = request.get("type") or "model", request.get("organization") or "me"
        name = f"{namespace}/{request['name']}"
        if not self.may_write(name):
            return self.reply({"error": f"No right to create a {kind} under {namespace}"}, 403)
        url = f"{self.server.url}/{name}" if kind == "model" else f"{self.server.url}/{kind}s/{name}"
        if (kind, name) in self.server.repos:
            return self.reply({"error": "It exists already", "url": url}, 409)
        default = "private" if namespace == PRIVATE_BY_DEFAULT else "public"
        self.server.repos[kind, name] = Repo(private=request.get("visibility", default) == "private")
        self.reply({"url": url})

    def validate_card(self):
        errors = [{"message": message} for message in self.server.card_errors]
        self.reply({"errors": errors}, 400 if errors else 200)

    def auth_check(self, repo, name):
        self.reply({})

    def preupload(self, repo, name):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith((".parquet", ".safetensors", ".png")) else "regular" for path in paths}
        self.reply({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def batch(self, repo, name):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{each['oid']}"}}
        self.reply({"transfer": "basic", "objects": objects})

    def blob(self, oid):
        self.server.blobs[oid] = self.body
        self.reply({})

    def commit(self, repo, name):
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                repo.files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del repo.files[value["path"]]
        repo.commits += 1
        self.reply({"commitOid": repo.sha, "commitUrl": f"{self.server.url}/{name}/commit/{repo.sha}"})

    def info(self, repo, name):
        siblings = [{"rfilename": path} for path in repo.files]
        self.reply({"id": name, "sha": repo.sha, "private": repo.private, "siblings": siblings})

    def tree(self, repo, name, folder):
        prefix, entries = f"{folder}/" if folder else "", {}
        for path, content in repo.files.items():
            if path.startswith(prefix):
                first, deeper, _ = path.removeprefix(prefix).partition("/")
                if deeper:
                    entries[prefix + first] = {"type": "directory", "oid": "0"}
                if not deeper or "recursive=true" in self.path.lower():
                    entries[path] = {"type": "file", "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
        if folder and not entries:
            return self.reply({}, 404, X_Error_Code="EntryNotFound")
        self.reply([{"path": path} | entry for path, entry in entries.items()])

    def resolve(self, repo, name, path):
        if (content := repo.files.get(path)) is None:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=repo.sha)
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "X_Repo_Commit": repo.sha}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self.reply(content[int(span[1]) : int(span[2] or len(content)) + 1], 206, **headers)
        self.reply(content, **headers)


WRITING = (Handler.auth_check, Handler.preupload, Handler.batch, Handler.commit)
ROUTES = {
    "/api/whoami-v2": Handler.whoami,
    "/api/repos/create": Handler.create,
    "/api/validate-yaml": Handler.validate_card,
    r"/blobs/(\w+)": Handler.blob,
    rf"/api/{KIND}{REPO}/auth-check/write": Handler.auth_check,
    rf"/api/{KIND}{REPO}/preupload/\w+": Handler.preupload,
    rf"/api/{KIND}{REPO}/commit/\w+": Handler.commit,
    rf"/api/{KIND}{REPO}/tree/\w+/?(.*)": Handler.tree,
    rf"/api/{KIND}{REPO}(?:/revision/\w+)?": Handler.info,
    rf"/(?:{KIND})?{REPO}\.git/info/lfs/objects/batch": Handler.batch,
    rf"/(?:{KIND})?{REPO}/resolve/[\w.]+/(.+)": Handler.resolve,
}
