"""A MinIO, and signed requests that reach it past the proxy."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from ..tasks import wait_until
from .ports import HOST, free_port


class Store:
    def __init__(self, directory: Path, secret: str) -> None:
        self.port = free_port()
        self._secret = secret
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory / "store"),
            "MINIO_ROOT_USER": "soak",
            "MINIO_ROOT_PASSWORD": secret,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = ["minio", "server", "--quiet", "--address", f"{HOST}:{self.port}", str(directory / "store/data")]
        with (directory / "store.log").open("ab") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def create_buckets(self) -> None:
        wait_until(lambda: self.request("GET", "") is not None, "MinIO to start", every=0.2)
        self.require("PUT", "uploads")
        self.require("PUT", "packages")
        # Some releases of MinIO list open uploads only by their exact key, and would hide every stray one.
        upload = ElementTree.fromstring(self.require("POST", "packages/probe?uploads=")).findtext("{*}UploadId")
        if self.open_uploads() != ["probe"]:
            raise RuntimeError("this MinIO does not list a bucket's open uploads; use a newer one")
        self.require("DELETE", f"packages/probe?uploadId={upload}")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def objects(self) -> list[str]:
        return self._keys("packages?list-type=2")

    def open_uploads(self) -> list[str]:
        return self._keys("packages?uploads=")

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes | None:
        """The reply, unless the request failed. An old curl signs a query as written, so each name needs its `=`."""
        command = ["curl", "--disable", "--silent", "--fail", "--noproxy", "*", "--request", method]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"soak:{self._secret}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"http://{HOST}:{self.port}/{path}"]
        if body is not None:
            command += ["--header", "content-type: application/octet-stream", "--data-binary", "@-"]
        done = subprocess.run(command, input=body or b"", capture_output=True, check=False)
        return None if done.returncode else done.stdout

    def require(self, method: str, path: str, body: bytes | None = None) -> bytes:
        reply = self.request(method, path, body)
        if reply is None:
            raise RuntimeError(f"MinIO refused {method} /{path}")
        return reply

    def _keys(self, path: str) -> list[str]:
        listing = ElementTree.fromstring(self.require("GET", path))
        return [key.text or "" for key in listing.iterfind(".//{*}Key")]
