"""The time to score an image, beside the time to decode its PNG. Run it with OMP_NUM_THREADS=1."""

import argparse
import io
import time
from pathlib import Path

import imagecodecs

from benchmarks.robustness.corpus import print_header, print_row, read
from corevault.robustness import score


def milliseconds_each(function, inputs):
    """The best of three passes."""
    passes = []
    for _ in range(3):
        start = time.perf_counter()
        for each in inputs:
            function(each)
        passes.append(time.perf_counter() - start)
    return 1000 * min(passes) / len(inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="RGB PNGs")
    files = [path.read_bytes() for path in sorted(parser.parse_args().folder.glob("*.png"))[:100]]
    decoders = {"Pillow": lambda file: read(io.BytesIO(file)), "imagecodecs": imagecodecs.png_decode}
    scoring = milliseconds_each(score, [*map(decoders["Pillow"], files)])
    print_header(f"decoder, {len(files)} images", "decode (ms)", "score (ms)", "score / decode")
    for name, decode in decoders.items():
        decoding = milliseconds_each(decode, files)
        print_row(name, f"{decoding:.2f}", f"{scoring:.2f}", f"{scoring / decoding:.2f}")


if __name__ == "__main__":
    main()
