"""Table 6 of the paper with its own detector, which is tried only on the images that it passes when clean."""

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import PATCH_SCALES, TABLE_6, print_header, print_row, read, share
from corevault.robustness import RESIDUAL_THRESHOLD, residual


def main():
    corpus = data.corpus_of(data.parser(__doc__).parse_args())
    paths = corpus.pngs(fitted=False)
    passed = [path for path in paths if residual(read(path)) <= RESIDUAL_THRESHOLD]
    print("False positives:", share([path not in passed for path in paths]))
    stated = [residual(read(path), beta=0.03) > RESIDUAL_THRESHOLD for path in paths[: data.SOME]]
    print("False positives with the paper's stated beta of 0.03:", share(stated))
    print_header("attack", "level", "flagged")
    for attack, level in [*TABLE_6.items(), *(("patch", scale) for scale in PATCH_SCALES)]:
        pairs = corpus.pairs(corpus.attacked(passed, attack, level), attack, level)
        print_row(attack, level, share([residual(attacked) > RESIDUAL_THRESHOLD for _, attacked in pairs]))


if __name__ == "__main__":
    main()
