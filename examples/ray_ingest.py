"""Store a folder of images, with a folder for each class, on all the nodes of a Ray cluster.

python examples/ray_ingest.py FOLDER_OR_S3_URL DATASET --vault URL
"""

import argparse
from pathlib import Path, PurePosixPath

import ray

import corevault
import corevault.ray


def describe(file, root):
    path = PurePosixPath(file["path"]).relative_to(root)
    return {"name": str(path), "image": file["bytes"], "label": path.parent.name or None}


def ingest(source, dataset):
    source = source if "://" in source else str(Path(source).resolve())
    files = ray.data.read_binary_files(source, include_paths=True, file_extensions=["jpg", "jpeg", "png"])
    rows = files.map(describe, fn_args=[source.split("://")[-1]])
    return corevault.ray.write(rows, dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder that every node sees, or s3://bucket/prefix")
    parser.add_argument("dataset")
    parser.add_argument("--vault", required=True)
    options = parser.parse_args()
    with corevault.connect(options.vault) as vault:
        report = ingest(options.source, vault.dataset(options.dataset))
    print(
        f"{report.cores + report.exact} stored, {report.skipped} there already, {len(report.refused)} refused"
    )


if __name__ == "__main__":
    main()
