"""From stored images to predictions, for the SDK and the service alike."""

from collections import deque
from collections.abc import Iterable, Iterator

from corevault_engine import records
from corevault_engine.images.items import Pixels
from corevault_engine.inference.classifier import Classifier
from corevault_engine.inference.predictions import ClassScore, Prediction
from corevault_engine.parallel import ordered_map
from corevault_engine.results import ImageInfo, Stored
from corevault_engine.robustness import defences


def classify(
    classifier: Classifier, stream: Iterable[Stored], *, top: int, defence: str | None, batch_size: int
) -> Iterator[Prediction]:
    """In order. Fetching, decoding, the defence and preprocessing all run ahead of the model, on threads."""
    waiting: deque[ImageInfo] = deque()

    def decoded() -> Iterator[Pixels]:
        for info, pixels in records.decode_stream(stream, "rgb"):
            waiting.append(info)
            yield pixels

    def predictions(ranked: Iterable[list[ClassScore]]) -> Iterator[Prediction]:
        for classes in ranked:
            info = waiting.popleft()
            yield Prediction(info.name, info.label, classes)

    images = decoded()
    if defence is not None:
        images = ordered_map(defences.by_name(defence), images, size=lambda pixels: 16 * pixels.nbytes)
    return predictions(classifier.classify(images, top=top, batch_size=batch_size))
