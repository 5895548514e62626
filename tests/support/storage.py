"""An S3 server (moto) on loopback, with faults to order, and a mock of the hub's write API."""

import base64
import hashlib
import json
import logging
import os
import threading
import uuid

from aiohttp import web

from tests.support.server import Server

KEY, SECRET = "dummy-access-key", "dummy-secret-of-the-tests"


class S3:
    """One bucket. `fault(method, key)` may give an HTTP status, "drop" or "short"."""

    def __init__(self):
        import boto3
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = create_backend_app("s3")
        self._server = make_server("127.0.0.1", 0, self._app, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{self._server.port}"
        self.env = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
        }
        self.fault, self.requests = lambda method, key: None, []
        self._bucket = f"b{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self._bucket}"
        self._client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )
        self._client.create_bucket(Bucket=self._bucket)

    def _app(self, environ, start_response):
        method, key = environ["REQUEST_METHOD"], environ["PATH_INFO"][1:].partition("/")[2]
        fault = None
        if "aiobotocore" in environ.get("HTTP_USER_AGENT", ""):  # and not the test's own client
            self.requests.append((method, key, environ.get("HTTP_RANGE")))
            fault = self.fault(method, key)
        if not fault:
            return self._moto(environ, start_response)
        if isinstance(fault, int):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response(f"{fault} Scripted", [])
            code = "AccessDenied" if fault == 403 else "InvalidRequest"
            text = f"<Error><Code>{code}</Code><Message>not {KEY}</Message></Error>"
            return [] if method == "HEAD" else [text.encode()]

        def start(status, headers):
            dropped = "content-length" if fault == "short" else ""
            start_response(status, [pair for pair in headers if pair[0].lower() != dropped])

        body = b"".join(self._moto(environ, start))
        return iter([body[: body.index(b"\n", len(body) // 2) + 1]])  # at the end of a row

    def put(self, key, content):
        self._client.put_object(Bucket=self._bucket, Key=key, Body=content)
        return f"{self.url}/{key}"

    def put_folder(self, folder, prefix):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def files(self, prefix):
        listed = self._client.list_objects_v2(Bucket=self._bucket, Prefix=f"{prefix}/")
        keys = [item["Key"] for item in listed.get("Contents", ())]
        bodies = (self._client.get_object(Bucket=self._bucket, Key=key)["Body"] for key in keys)
        return {k.removeprefix(f"{prefix}/"): b.read() for k, b in zip(keys, bodies, strict=True)}

    def take(self, method):
        """Return the keys of the requests since the last call that had this method."""
        keys, self.requests = [key for own, key, _ in self.requests if own == method and key], []
        return keys

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class Hub(Server):
    """The data set org/set. It takes every file as a plain one, and none through LFS or Xet."""

    TOKEN = "hf_dummytokenofthetests"

    def __init__(self):
        self.stored, self.private, self.commits, self.refuse = {}, None, 0, lambda paths: False
        super().__init__()

    def add_routes(self, router):
        api = "/api/datasets/org/set"
        router.add_post("/api/repos/create", self._create)
        router.add_post("/api/validate-yaml", self._answer(dict))
        router.add_get(api, self._info)
        router.add_get(f"{api}/tree/main", self._answer(self._tree))
        router.add_post(f"{api}/preupload/main", self._preupload)
        router.add_post(f"{api}/commit/main", self._commit)
        router.add_get("/datasets/org/set/resolve/{revision}/{name:.*}", self._download)

    @staticmethod
    def _answer(value):
        async def handle(request):
            return web.json_response(value())

        return handle

    async def _info(self, request):
        status = 404 if self.private is None else 200
        return web.json_response({"id": "org/set", "private": self.private}, status=status)

    def _tree(self):
        sizes = {name: len(body) for name, body in self.stored.items()}
        return [{"type": "file", "path": name, "size": sizes[name], "oid": "0"} for name in sizes]

    async def _create(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.TOKEN}":
            return web.json_response({"error": "Invalid credentials"}, status=401)
        body, existed = await request.json(), self.private is not None
        if not existed:
            self.private = body.get("private") or body.get("visibility") == "private"
        url = f"{self.root}/datasets/org/set"
        return web.json_response({"url": url}, status=409 if existed else 200)

    async def _preupload(self, request):
        mode = {"uploadMode": "regular", "shouldIgnore": False}
        files = (await request.json())["files"]
        return web.json_response({"files": [{"path": file["path"], **mode} for file in files]})

    async def _commit(self, request):
        changes = [json.loads(line)["value"] for line in (await request.read()).splitlines()[1:]]
        if self.refuse([change["path"] for change in changes]):
            return web.json_response({"error": "scripted"}, status=400)
        for change in changes:
            if "content" in change:
                self.stored[change["path"]] = base64.b64decode(change["content"])
            else:
                del self.stored[change["path"]]
        self.commits += 1
        url = f"{self.root}/datasets/org/set/commit/{self.commits:040}"
        return web.json_response({"commitUrl": url, "commitOid": f"{self.commits:040}"})

    async def _download(self, request):
        body = self.stored[request.match_info["name"]]
        headers = {"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": f"{self.commits:040}"}
        return web.Response(body=body, headers=headers)
