"""Fit the shipped detector on the fitted part of the corpus, and rewrite its file."""

import json

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPClassifier

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import TABLE_6, grey, grey_attacked, read, shrunk, to_pixels
from corevault_engine.robustness.defences import jpeg
from corevault_engine.robustness.patch_spectrum import MIN_SIDE, patch_spectrum
from corevault_engine.robustness.screening import DETECTOR_FILE, THRESHOLD, calibrate, network_output

FALSE_POSITIVE_RATE = 0.005  # half of what the default aims at: other people's images differ from these
ATTACKS = [
    ("fgm-linf", "8-255"),
    ("bim-linf", "8-255"),
    ("native-fgm-linf", "8-255"),
    ("fgm-l2", TABLE_6["fgm-l2"]),
]


def clean_variants(pixels):
    """What honest images have been through."""
    height, width = pixels.shape[:2]
    yield "clean", pixels
    for rows in (np.s_[: height * 2 // 3], np.s_[height // 3 :]):
        for columns in (np.s_[: width * 2 // 3], np.s_[width // 3 :]):
            yield "clean, cropped", pixels[rows, columns]
    for quality in (60, 90):
        yield "clean, recompressed", jpeg(pixels, quality)
    for side in (MIN_SIDE, 128, 224):
        yield "clean, shrunk", shrunk(pixels, side)
    yield "clean, enlarged", np.asarray(Image.fromarray(pixels).resize((width * 2, height * 2)))


def perturbations(corpus, path, pixels):
    for attack, level in ATTACKS:
        if corpus.copy(path, attack, level).exists():
            yield attack, read(corpus.copy(path, attack, level)) - pixels.astype(np.float32)
    # Other models' gradients are finer or coarser than ResNet-18's, and less alike in the three channels.
    rng = np.random.default_rng(list(path.name.encode()))
    field = rng.normal(size=pixels.shape) + rng.uniform(0, 1.5) * rng.normal(size=(*pixels.shape[:2], 1))
    yield "random signs", 8 * np.sign(gaussian_filter(field, rng.uniform(0, 1), axes=(0, 1)))


def examples(corpus, path):
    """(kind, colour pixels, grey pixels)"""
    pixels = read(path)
    for kind, variant in clean_variants(pixels):
        yield kind, variant, grey(variant)
    for attack, change in perturbations(corpus, path, pixels):
        for gain in (0.6, 1, 2, 5):
            attacked = to_pixels(pixels + gain * change)
            yield f"{attack} × {gain}", attacked, grey_attacked(pixels, attacked)


def logits(layers, spectra):
    return np.array([network_output(layers, spectrum) for spectrum in spectra])


def fit_colour(spectra, attacked):
    model = LogisticRegression(C=50, solver="newton-cholesky").fit(spectra, attacked)
    return [(model.coef_.T, model.intercept_)]


def fit_grey(spectra, attacked):
    """With no colour to go by, a hidden layer finds twice as much of BIM. For colour it gains nothing."""
    mean, deviation = spectra.mean(axis=0), spectra.std(axis=0)
    model = MLPClassifier((12,), "tanh", solver="lbfgs", alpha=2, max_iter=500, tol=1e-3, random_state=0)
    model.fit((spectra - mean) / deviation, attacked)
    (weights, bias), last = zip(model.coefs_, model.intercepts_, strict=True)
    return [(weights / deviation[:, None], bias - (mean / deviation) @ weights), last]


def calibrated(fit, rows):
    """Weights from all rows. The threshold comes from scores of images that the scoring fold never saw."""
    groups, kinds, spectra = (np.array(column) for column in zip(*rows, strict=True))
    attacked = ~np.char.startswith(kinds, "clean")
    scores = np.empty(len(rows))
    for seen, unseen in GroupKFold(10).split(spectra, groups=groups):
        scores[unseen] = logits(fit(spectra[seen], attacked[seen]), spectra[unseen])
    # Resampled and recompressed images are smoother than sources, and would pull the threshold down.
    sources = np.char.startswith(kinds, "clean.") | np.char.startswith(kinds, "clean, cropped")
    cut = calibrate(scores[sources], FALSE_POSITIVE_RATE)
    for kind in sorted(set(kinds)):
        print(f"  {kind:32} {data.share(scores[kinds == kind] > cut)} flagged")
    *hidden, (weights, bias) = fit(spectra, attacked)
    return [
        [part.round(4).tolist() for part in layer] for layer in (*hidden, (weights, bias - cut + THRESHOLD))
    ]


def main():
    corpus = data.corpus_of(data.parser(__doc__).parse_args())
    rows = {"colour": [], "grey": []}
    for group, path in enumerate(corpus.pngs(fitted=True) + corpus.jpegs(fitted=True)):
        for kind, colour_pixels, grey_pixels in examples(corpus, path):
            if min(grey_pixels.shape) >= MIN_SIDE:
                colour_spectrum, grey_spectrum = patch_spectrum(colour_pixels), patch_spectrum(grey_pixels)
                rows["grey"].append((group, kind + path.suffix, grey_spectrum))
                if len(colour_spectrum) > len(grey_spectrum):
                    rows["colour"].append((group, kind + path.suffix, colour_spectrum))
    models = {}
    for name, fit in (("colour", fit_colour), ("grey", fit_grey)):
        print(f"{name}, cross-validated:")
        models[name] = calibrated(fit, rows[name])
    DETECTOR_FILE.write_text(json.dumps(models) + "\n")


if __name__ == "__main__":
    main()
