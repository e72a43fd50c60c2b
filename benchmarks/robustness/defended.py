"""ResNet-18's accuracy behind each defence, on clean images and under an attack that does not know of it."""

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import SOME, print_header, print_row
from benchmarks.robustness.victim import accuracy
from corevault.robustness import DEFENCES


def main():
    defences = {"none": lambda pixels: pixels, **DEFENCES}
    parser = data.parser(__doc__)
    parser.add_argument("--defence", action="append", choices=defences, help="only these (default: all)")
    arguments = parser.parse_args()
    corpus = data.corpus_of(arguments)
    paths = corpus.pngs(fitted=False)[:SOME]
    labels = [corpus.labels()[path.name] for path in paths]
    columns = list(zip(*corpus.pairs(paths, "bim-linf", "8-255"), strict=True))
    print_header(f"defence, {len(paths)} images", "clean", "BIM 8/255")
    for name in arguments.defence or defences:
        print_row(name, *(f"{accuracy(map(defences[name], images), labels):.2f}" for images in columns))


if __name__ == "__main__":
    main()
