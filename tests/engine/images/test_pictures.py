import hashlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from pydicom import Dataset, dcmread, encaps, uid

from corevault_engine.errors import BadInput, InvalidArgument, TooLarge
from corevault_engine.images import sidecar
from corevault_engine.images.pictures import examine, export, present, read
from tests import messy
from tests.messy import assert_near, photo, saved


def chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def png(width, height, bits, colour_type, rows, *chunks):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + data + chunk(b"IEND", b"")


def rewritten(dataset):
    buffer = io.BytesIO()
    dataset.save_as(buffer)
    return buffer.getvalue()


def files():
    small = photo()[:40, :48]
    formats = ("png", "jpeg", "tiff", "gif", "bmp", "webp", "avif", "jpeg2000", "ppm")
    pages = {"save_all": True, "append_images": [Image.fromarray(small[::-1])]}
    return {format: saved(small, format) for format in formats} | {
        "progressive": saved(small, "jpeg", progressive=True),
        "cmyk": saved(Image.fromarray(small).convert("CMYK"), "jpeg"),
        "pages": saved(small, "tiff", **pages),
        "apng": saved(small, "png", **pages),
        "animation": saved(small, "gif", **pages),
        "dicom": messy.dicom(small[..., 0].astype(np.uint16)),
        "heic": messy.HEIC,
    }


@pytest.mark.parametrize("kind", files())
def test_a_file_cut_anywhere_is_refused(kind):
    file = files()[kind]
    for length in range(0, len(file) - 16, len(file) // 60):
        with pytest.raises(BadInput):
            examine("cut.png", file[:length])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", files())
def test_a_damaged_file_is_refused_or_can_be_read(kind):
    rng = np.random.default_rng(0)
    file = files()[kind]
    for _ in range(40):
        damaged = bytearray(file)
        damaged[rng.integers(min(len(file), 600))] ^= 1 << rng.integers(8)
        try:
            picture = examine("damaged.png", bytes(damaged))
        except BadInput:
            continue
        if not picture.attachment:
            assert read(picture.file()).shape == picture.shape
            assert read(picture.file(), mode="rgb").shape[2] == 3


def test_a_pixel_bomb_is_refused_before_decoding():
    jpeg, bmp, tiff = (bytearray(saved(photo(), format)) for format in ("jpeg", "bmp", "tiff"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 20_000, 20_000)
    struct.pack_into("<ii", bmp, 18, 20_000, 20_000)
    for offset in (18, 30):
        struct.pack_into("<I", tiff, offset, 20_000)
    for file in (png(20_000, 20_000, 8, 0, []), jpeg, bmp, tiff, b"P5 20000 20000 255 "):
        with pytest.raises(TooLarge, match="400 megapixels"):
            examine("bomb", bytes(file))


def test_a_png_with_a_flipped_bit_is_refused_with_a_cause():
    file = png(2, 2, 8, 0, [b"ab", b"cd"])
    causes = r"truncated|header fails its checksum|chunks are out of step|image data is damaged|megapixels"
    for place in range(8, len(file) - len(chunk(b"IEND", b""))):
        for bit in range(8):
            with pytest.raises((BadInput, TooLarge), match=causes):
                examine("cat", file[:place] + bytes([file[place] ^ 1 << bit]) + file[place + 1 :])


def test_a_png_too_wide_for_libpng_is_not_called_damaged():
    with pytest.raises(TooLarge, match="1,000,000 pixels on a side"):
        examine("strip", png(1_000_001, 1, 8, 0, [bytes(1_000_001)]))


@pytest.mark.parametrize("format", ["png", "jpeg", "bmp", "tiff", "gif"])
def test_the_host_programs_pillow_settings_do_not_matter(format, monkeypatch):
    file = saved(photo(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    assert examine("cat", file).shape == (96, 128, 3)
    with pytest.raises(BadInput, match="truncated"):
        examine("cat", file[: len(file) // 2])
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize(
    ("bits", "row", "indices"),
    [(1, b"\x50", [0, 1, 0, 1]), (2, b"\x1b", [0, 1, 2, 3]), (4, b"\x01\x2f", [0, 1, 2, 15])],
)
def test_few_bits_of_grey_are_scaled_unless_indices_are_asked_for(bits, row, indices):
    file = png(4, 1, bits, 0, [row])
    assert read(file, mode="index").tolist() == [indices]
    assert read(file).tolist() == [[index * 255 // (2**bits - 1) for index in indices]]


def test_a_transparent_colour_becomes_alpha_and_leaves_the_indices():
    file = png(2, 1, 8, 0, [b"\x05\x09"], chunk(b"tRNS", b"\0\x09"))
    assert read(file).tolist() == [[[5, 255], [9, 0]]]
    assert read(file, mode="index").tolist() == [[5, 9]]


def test_a_plain_file_has_no_sidecar():
    assert [examine("cat", saved(photo(), format)).sidecar for format in ("png", "jpeg", "tiff")] == [b""] * 3


def test_the_sidecars_dictionary_never_changes():
    assert hashlib.sha256(sidecar._DICTIONARY).hexdigest().startswith("e14a37e714550479")


def test_text_and_gamma_are_written_back():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "nobody", zip=True)
    info.add(b"gAMA", (45455).to_bytes(4))
    picture = examine("cat", saved(photo(), pnginfo=info))
    exported = Image.open(io.BytesIO(export(picture.photograph, picture.sidecar)))
    assert exported.info == {"Author": "nobody", "gamma": 0.45455}


def test_an_orientation_in_xmp_is_applied_once():
    picture = examine("cat", saved(photo(), "jpeg", xmp=b'<x tiff:Orientation="6"/>'))
    assert picture.shape == (128, 96, 3)
    exported = Image.open(io.BytesIO(export(picture.photograph, picture.sidecar)))
    assert exported.info["xmp"] == b'<x tiff:Orientation="1"/>'
    assert ImageOps.exif_transpose(exported).size == (96, 128)


@pytest.mark.parametrize("format", ["tiff", "webp", "avif"])
def test_other_formats_are_turned_upright_too(format):
    file = saved(photo(), format, exif=messy.exif_bytes({messy.ORIENTATION: 6}))
    assert_near(read(file), np.rot90(photo(), -1), 30)
    assert_near(read(file, orientation="stored"), photo(), 30)


def test_broken_exif_does_not_cost_the_image():
    picture = examine("cat", saved(photo(), "jpeg", exif=b"Exif\0\0II*\0\xff\xff\0\0"))
    assert (picture.orientation, picture.photograph.shape) == (1, (96, 128, 3))


def test_a_photograph_with_data_that_export_would_drop_is_exact():
    jpeg = saved(photo(), "jpeg")
    thermal = jpeg[:2] + b"\xff\xe1\0\x0aFLIR\0abc" + jpeg[2:]
    placed = messy.tiff(photo(), extratags=[(33550, "d", 3, (1.0, 1.0, 0.0))])
    assert [examine("cat", file).photograph for file in (thermal, placed)] == [None, None]


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a.JPG", "JPEG"),
        ("a.webp", "WEBP"),
        ("a.tif", "TIFF"),
        ("a.bmp", "BMP"),
        ("a.avif", "AVIF"),
        ("a", "PNG"),
    ],
)
def test_export_follows_the_extension(name, format):
    picture = examine("cat", saved(photo(), exif=messy.exif_bytes({messy.MAKE: "Pinhole"})))
    image = Image.open(io.BytesIO(export(photo(), picture.sidecar, name)))
    assert image.format == format
    assert_near(np.asarray(image), photo(), 45)
    assert format == "BMP" or image.getexif()[messy.MAKE] == "Pinhole"


def test_grey_cores_are_presented_as_asked():
    grey = photo()[..., 0].copy()
    assert present(grey, 1) is grey
    assert_near(present(grey, 6, mode="rgb", orientation="stored"), messy.as_rgb(np.rot90(grey)))
    with pytest.raises(InvalidArgument, match="mode"):
        present(grey, 1, mode="RGBA")
    with pytest.raises(InvalidArgument, match="orientation"):
        read(saved(grey), orientation="up")


def test_pixels_are_writable_and_contiguous():
    for file in files().values():
        assert all(read(file, mode=mode).flags.carray for mode in (None, "rgb", "index"))


def test_a_stack_behind_one_page_and_a_pyramid():
    stack = np.arange(3 * 6 * 8, dtype=np.uint16).reshape(3, 6, 8)
    assert_near(read(messy.tiff(stack, imagej=True, truncate=True)), stack)
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(photo())
        writer.write(photo()[::2, ::2], subfiletype=1)
    assert_near(read(buffer.getvalue()), photo())
    assert examine("pyramid", buffer.getvalue()).photograph is None


def test_a_dicom_window_is_applied_after_rescaling():
    stored = np.array([[0, 1000, 1040, 4000]], np.uint16)
    file = messy.dicom(
        stored, RescaleSlope=1, RescaleIntercept=-1000, WindowCenter=[40, 0], WindowWidth=[80, 9]
    )
    assert read(file, mode="rgb")[0, :, 0].tolist() == [0, 0, 129, 255]


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_compressed_dicom_gives_every_bit(syntax):
    signed = (photo()[..., 0].astype(np.int16) - 128) * 9
    dataset = dcmread(io.BytesIO(messy.dicom(signed)))
    twelve = signed.view(np.uint16) & 0xFFF
    if syntax == uid.JPEGLSLossless:
        coded = imagecodecs.jpegls_encode(twelve)
    else:
        coded = imagecodecs.jpeg8_encode(twelve, lossless=True, bitspersample=12)
    dataset.PixelData = encaps.encapsulate([bytes(coded)])
    dataset.file_meta.TransferSyntaxUID = syntax
    assert_near(read(rewritten(dataset)), signed)


def test_deflated_dicom_is_read_within_the_size_limit(monkeypatch):
    blank = np.zeros((300, 300), np.uint16)
    dataset = dcmread(io.BytesIO(messy.dicom(blank)))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert_near(read(rewritten(dataset)), blank)
    monkeypatch.setattr("corevault_engine.images.sources.MAX_FILE_BYTES", 100_000)
    with pytest.raises(TooLarge):
        examine("scan.dcm", rewritten(dataset))


def test_a_dicom_report_and_a_cameras_raw_file_are_attachments():
    report = Dataset()
    report.file_meta = dcmread(io.BytesIO(files()["dicom"])).file_meta
    report.preamble, report.SOPClassUID = bytes(128), uid.BasicTextSRStorage
    assert examine("report.dcm", rewritten(report)).attachment
    assert examine("shot.CR2", b"II*\0" + bytes(50)).attachment
    with pytest.raises(BadInput, match="attachment"):
        read(b"words")
