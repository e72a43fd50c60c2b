"""DICOM, through pydicom."""

import io
import zlib
from functools import partial

import imagecodecs
import numpy as np

from corevault_engine.errors import needs_extra
from corevault_engine.images.items import Pixels
from corevault_engine.images.raster import Raster, check_pixels, stretch, value_range
from corevault_engine.images.sources import check_size

with needs_extra("dicom", "Reading DICOM"):
    from pydicom import Dataset, dcmread, encaps, uid
    from pydicom.filereader import read_dataset, read_preamble
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

# Common in hospitals' archives, and pydicom has no decoder of its own for them.
_DECODERS = {
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


def decode(file: bytes) -> Raster | None:
    """None for an object without pixels, such as a report or a DICOMDIR."""
    _check_inflated_size(file)
    dataset = dcmread(io.BytesIO(file), force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if not kind or not dataset or "Image Storage" in kind.name:
            raise EOFError
        return None
    frames = int(dataset.get("NumberOfFrames") or 1)
    check_pixels(dataset.Rows, dataset.Columns, frames, dataset.SamplesPerPixel)
    samples = _samples(dataset, frames)
    raster = Raster("dicom", samples, stacked=samples.ndim > (2 if dataset.SamplesPerPixel == 1 else 3))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        raster.colours = lambda indices: apply_color_lut(indices, dataset)
    elif dataset.SamplesPerPixel == 1:
        raster.display = partial(_display, dataset)
    return raster


def _check_inflated_size(file: bytes) -> None:
    """pydicom inflates a deflated file whole, before anything can be known of its size."""
    if uid.DeflatedExplicitVRLittleEndian.encode() not in file[:4096]:
        return
    stream = io.BytesIO(file)
    read_preamble(stream, force=True)
    read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    inflater, size = zlib.decompressobj(-15), 0
    while not inflater.eof and (block := stream.read(1 << 12)):
        size += len(inflater.decompress(block))
        check_size(size)


def _samples(dataset: Dataset, frames: int) -> Pixels:
    decoder = _DECODERS.get(dataset.file_meta.TransferSyntaxUID)
    if decoder is None:
        samples: Pixels = dataset.pixel_array
        return samples.astype(samples.dtype.newbyteorder("="), copy=False)
    shape = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)[: 2 + (dataset.SamplesPerPixel > 1)]
    coded = encaps.generate_frames(dataset.PixelData, number_of_frames=frames)
    decoded = []
    for _, frame in zip(range(frames), coded, strict=True):
        if b"\xff\xd9" not in frame[-8:]:
            raise EOFError
        # Given `out`, the decoder refuses a frame of another size than the header's, which was checked.
        decoded.append(decoder(frame, out=np.empty(shape, "u1" if _precision(frame) <= 8 else "u2")))
    samples = np.stack(decoded).astype(f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
    unused = dataset.BitsAllocated - dataset.BitsStored
    samples <<= unused
    samples >>= unused  # extends the sign
    return samples if frames > 1 else samples[0]


def _precision(frame: bytes) -> int:
    """The bits per sample in the header of a JPEG or JPEG-LS frame."""
    position = 2
    while frame[position + 1] not in (0xC0, 0xC1, 0xC3, 0xF7):
        position += 2 + int.from_bytes(frame[position + 2 : position + 4])
    return frame[position + 4]


def _display(dataset: Dataset, frame: Pixels) -> Pixels:
    """Through the file's first window, or else over the frame's range."""
    values = apply_modality_lut(frame, dataset)
    low, high = value_range(values)
    if dataset.get("WindowCenter") is not None and dataset.get("WindowWidth") is not None:
        centre, width = (float(np.ravel(dataset.get(name))[0]) for name in ("WindowCenter", "WindowWidth"))
        if width > 1:
            low, high = centre - width / 2, centre + width / 2 - 1
    levels = stretch(values, low, high)
    return 255 - levels if dataset.PhotometricInterpretation == "MONOCHROME1" else levels
