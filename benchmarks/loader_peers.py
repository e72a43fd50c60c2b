"""Other ways to feed a DataLoader from an S3 server. Each stores the files, and returns what opens them."""

import io
import os
import tarfile
import tempfile
from functools import cache
from pathlib import Path

# Read on import. The peers must reach nothing but the benchmark's own server.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", LITDATA_DISABLE_VERSION_CHECK="1", no_proxy="127.0.0.1")

import litdata
import numpy as np
import torch
import webdataset
from litdata.streaming import Cache
from PIL import Image

SHARDS = 4  # for each worker, so that all have equal work and LitData can fetch ahead


def decode(file):
    return torch.from_numpy(np.array(Image.open(io.BytesIO(file)).convert("RGB"))).permute(2, 0, 1)


def upload(client, bucket, name, content):
    client.put_object(bucket, name, io.BytesIO(content), len(content))


class Objects(torch.utils.data.Dataset):
    def __init__(self, server, bucket, count):
        self.client, self.bucket, self.count = cache(lambda process: server.client()), bucket, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return decode(self.client(os.getpid()).get_object(self.bucket, str(index)).data), 0


def minio_sdk(server, bucket, files, workers, scratch):
    client = server.client()
    for index, file in enumerate(files):
        upload(client, bucket, str(index), file)
    return lambda: Objects(server, bucket, len(files))


def web_dataset(server, bucket, files, workers, scratch):
    client, count, urls = server.client(), SHARDS * workers, []
    for shard in range(count):
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as tar:
            for index in range(shard, len(files), count):
                for name, content in [(f"{index}.image", files[index]), (f"{index}.cls", b"0")]:
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
        upload(client, bucket, f"{shard}.tar", buffer.getvalue())
        urls.append(client.presigned_get_object(bucket, f"{shard}.tar"))
    return lambda: (
        webdataset.WebDataset(urls, shardshuffle=count)
        .shuffle(1000)
        .map(lambda sample: (decode(sample["image"]), int(sample["cls"])))
    )


def lit_data(server, bucket, files, workers, scratch):
    """Its disk cache starts empty each epoch, as on a dataset too large to keep."""
    client, folder = server.client(), Path(tempfile.mkdtemp(dir=scratch))
    chunks = Cache(str(folder), chunk_size=-(-len(files) // (SHARDS * workers)))
    for index, file in enumerate(files):
        chunks[index] = {"image": file, "label": 0}
    chunks.done()
    chunks.merge()
    for path in folder.iterdir():
        upload(client, bucket, f"data/{path.name}", path.read_bytes())
    credentials = {
        "endpoint_url": server.url,
        "aws_access_key_id": server.user,
        "aws_secret_access_key": server.password,
        "region_name": "us-east-1",
    }
    return lambda: litdata.StreamingDataset(
        f"s3://{bucket}/data",
        cache_dir=tempfile.mkdtemp(dir=scratch),
        shuffle=True,
        storage_options=credentials,
        transform=lambda sample: (decode(sample["image"]), sample["label"]),
    )


PEERS = {"minio SDK": minio_sdk, "WebDataset": web_dataset, "LitData": lit_data}
