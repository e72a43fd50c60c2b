"""Size and fidelity with each pair of five stores gone: python -m benchmarks.round_trip FOLDER"""

import argparse
from itertools import combinations
from pathlib import Path

import corevault
from tests.samples import decoded, psnr
from tests.servers import scratch_minio


def lowest_without(home, stores, gone, originals):
    """Empty those stores, read everything in a newly opened vault, and put their objects back."""
    taken = [
        (stores[at], name, stores[at].read(name, 0, size))
        for at in gone
        for name, size, _ in stores[at].list()
    ]
    for store, name, _ in taken:
        store.delete(name)
    with corevault.connect(home) as vault:
        assert vault.status().can_lose == 0
        reached = {
            sample.name: psnr(originals[sample.name], sample.pixels)
            for sample in vault.dataset("photos").scan()
        }
    for store, name, content in taken:
        store.write(name, content)
    assert reached.keys() == originals.keys()
    return min(reached.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of 8-bit PNG photographs")
    folder = parser.parse_args().folder
    originals = {path.name: decoded(path.read_bytes()) for path in folder.glob("*.png")}
    raw = sum(pixels.nbytes for pixels in originals.values())
    with scratch_minio() as (minio, scratch):
        for kind, locations in (("folders", ()), ("buckets", [minio.new_store() for _ in range(5)])):
            with corevault.create(scratch / kind, locations) as vault:
                report, stores = vault.dataset("photos").put_folder(folder), vault._engine.stores.stores
                held = sum(listed.size for store in stores for listed in store.list())
                lowest = min(
                    lowest_without(scratch / kind, stores, gone, originals)
                    for gone in combinations(range(5), 2)
                )
            print(
                f"{kind}: {report.cores} as cores, {report.exact} exact; lowest PSNR {lowest:.3f} dB.\n"
                f"  Over raw bytes: sources {report.source_bytes / raw:.3f}, "
                f"records {report.record_bytes / raw:.4f}, all stores {held / raw:.4f}"
            )


if __name__ == "__main__":
    main()
