"""What users could pick instead. They have the `put`, `read` and `get` of interfaces.py."""

import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor

import imagecodecs

from benchmarks.speed.measuring import new_copy
from corevault_engine.parallel import core_count
from tests.samples import decoded
from tests.servers import program

MINIO, RCLONE, MINIO_LIBPNG = "minio SDK", "rclone crypt", "minio SDK, imagecodecs"
DECODERS = decoded, imagecodecs.png_decode


def on_threads(function, items, threads=None):
    """How many were done. Twice as many threads as cores hide the wait for a server."""
    with ThreadPoolExecutor(threads or 2 * core_count()) as pool:
        return sum(1 for _ in pool.map(lambda item: function(item) is None, items))


def decode_folder(folder, decode=decoded):
    return on_threads(lambda path: decode(path.read_bytes()), sorted(folder.iterdir()), core_count())


class MinioSdk:
    """An object for each image: no privacy, and no redundancy."""

    def __init__(self, minio, decode=decoded):
        self.client, self.decode, self.bucket = minio.client(), decode, new_copy()
        self.client.make_bucket(self.bucket)

    def put(self, copy, folder):
        on_threads(
            lambda path: self.client.fput_object(self.bucket, f"{copy}/{path.name}", path),
            sorted(folder.iterdir()),
        )

    def read(self, copy, names):
        return on_threads(lambda name: self.get(copy, name), names)

    def get(self, copy, name):
        response = self.client.get_object(self.bucket, f"{copy}/{name}")
        try:
            return self.decode(response.read())
        finally:
            response.release_conn()


class Rclone:
    """rclone crypt: privacy, and no redundancy. It copies to a folder, which is then decoded."""

    def __init__(self, minio, scratch):
        minio.client().make_bucket("crypt")
        self.out, self.settings = scratch / "rclone-out", {"HOME": str(scratch)}
        password = self.run("obscure", secrets.token_hex(16)).decode().strip()
        remotes = {
            "S3": {
                "TYPE": "s3",
                "PROVIDER": "Minio",
                "ENDPOINT": minio.url,
                "ACCESS_KEY_ID": minio.user,
                "SECRET_ACCESS_KEY": minio.password,
                "NO_CHECK_BUCKET": "true",
                "NO_HEAD": "true",
            },
            "CRYPT": {"TYPE": "crypt", "REMOTE": "s3:crypt", "PASSWORD": password},
        }
        for remote, options in remotes.items():
            self.settings |= {f"RCLONE_CONFIG_{remote}_{name}": value for name, value in options.items()}

    def run(self, *arguments):
        command = [program("rclone"), "--use-server-modtime", *arguments]
        return subprocess.run(command, env=self.settings, capture_output=True, check=True).stdout

    def put(self, copy, folder):
        self.run("copy", "--no-check-dest", "--transfers", "8", folder, f"crypt:{copy}")

    def read(self, copy, names):
        self.run("copy", "--no-check-dest", "--transfers", "8", f"crypt:{copy}", self.out / copy)
        return decode_folder(self.out / copy)

    def get(self, copy, name):
        return decoded(self.run("cat", f"crypt:{copy}/{name}"))


def every_peer(minio, scratch):
    """They decode with Pillow, as loaders do. The last shows what a faster decoder would gain."""
    return {
        MINIO: MinioSdk(minio),
        RCLONE: Rclone(minio, scratch),
        MINIO_LIBPNG: MinioSdk(minio, imagecodecs.png_decode),
    }
