"""`timedlearn segment` without a window, on files as people save them."""

import json
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from timedlearn.cli import main
from timedlearn.segmentation import read_image, read_strokes

pytestmark = pytest.mark.usefixtures("clock")

SIZE = (160, 120)
RED, GREEN, BLUE = (230, 20, 30), (20, 200, 40), (10, 40, 240)
LINES = [(65, 50, 95, 70), (10, 12, 140, 8), (12, 30, 20, 110)]
ROWS, COLUMNS = np.ogrid[:120, :160]
INSIDE = (ROWS - 60) ** 2 + (COLUMNS - 85) ** 2 < 35**2
NOISE = np.random.default_rng(0).integers(0, 20, (120, 160, 3))
PHOTO = Image.fromarray(
    (np.where(INSIDE[..., None], (200, 180, 130), (70, 90, 80)) + NOISE).astype("B")
)


def coverage(line, width, smooth):
    scale = 4 if smooth else 1
    mask = Image.new("L", (160 * scale, 120 * scale))
    ImageDraw.Draw(mask).line([scale * end for end in line], 255, width * scale)
    return mask.resize(SIZE, Image.Resampling.BOX)


def paint(paper, inks=(RED, GREEN, BLUE), *, width=5, smooth=False, soft=0):
    """Draw LINES on a picture, or on a colour."""
    canvas = Image.new("RGBA", SIZE, paper) if isinstance(paper, str) else paper.convert("RGBA")
    for line, ink in zip(LINES, inks, strict=True):
        layer = Image.new("RGBA", SIZE, ink)
        layer.putalpha(coverage(line, width, smooth).filter(ImageFilter.GaussianBlur(soft)))
        canvas.alpha_composite(layer)
    return canvas


def ids(values=(1, 2, 3), dtype=np.uint8):
    masks = [np.array(coverage(line, 5, False)) > 0 for line in LINES]
    return np.select(masks, values).astype(dtype)


def indexed(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette([part for colour in palette for part in colour])
    return picture


def translucent(layer):
    layer.putalpha(layer.getchannel("A").point(lambda alpha: alpha // 3))
    return layer


CLEAR = "#00000000"
STROKES = {
    "palette.png": indexed(ids(), [(0, 0, 0), RED, GREEN, BLUE]),
    "palette-on-purple.png": indexed(ids(), [(68, 1, 84), RED, GREEN, BLUE]),
    "palette-paper-last.png": indexed((ids() + 3) % 4, [RED, GREEN, BLUE, (255, 255, 255)]),
    "palette-smooth.png": paint("white", smooth=True).convert("RGB").quantize(64),
    "palette-clear.png": paint(CLEAR).quantize(8),
    "clear.gif": paint(CLEAR),
    "palette.tif": indexed(ids(), [(0, 0, 0), RED, GREEN, BLUE]),
    "layer.tif": paint(CLEAR),
    "ids.png": Image.fromarray(ids()),
    "ids-as-rgb.png": Image.fromarray(ids()).convert("RGB"),
    "ids-16-bit.png": Image.fromarray(ids(dtype=np.uint16)),
    "ids-float.tif": Image.fromarray(ids(dtype=np.float32)),
    "grey-smooth.png": paint("black", ("#fff", "#aaa", "#555"), smooth=True).convert("L"),
    "grey-on-white.png": paint("white", ("#aaa", "#555", "#000")).convert("L"),
    "grey-on-grey.png": paint("#888", ("#fff", "#444", "#000")).convert("L"),
    "white-16-bit.png": Image.fromarray(np.array([65535, 40000, 9000, 0], np.uint16)[ids()]),
    "black.png": paint("black").convert("RGB"),
    "white.bmp": paint("white").convert("RGB"),
    "opaque-rgba.png": paint("white"),
    "white-smooth.png": paint("white", smooth=True).convert("RGB"),
    "black-thin.png": paint("black", width=2, smooth=True).convert("RGB"),
    "white-soft.png": paint("white", width=8, soft=2).convert("RGB"),
    "white.jpg": paint("white", smooth=True).convert("RGB"),
    "black.jpg": paint("black").convert("RGB"),
    "cmyk.tif": paint("white").convert("CMYK"),
    "layer.png": paint(CLEAR),
    "layer-black-ink.png": paint(CLEAR, ("white", RED, "black")),
    "layer-smooth.png": paint(CLEAR, smooth=True),
    "layer-translucent.png": translucent(paint(CLEAR, smooth=True)),
    "layer-resized.png": paint(CLEAR).resize((400, 300)).resize(SIZE),
    "on-photo.png": paint(PHOTO).convert("RGB"),
    "on-photo-smooth.png": paint(PHOTO, smooth=True),
    "on-photo.jpg": paint(PHOTO, smooth=True).convert("RGB"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PHOTO.save("photo.png")
    indexed(ids((1, 2, 2)), [(0, 0, 0), RED, BLUE]).save("strokes.png")
    return tmp_path


def segment(*options, image="photo.png", markers="strokes.png", output="mask.png"):
    return main(["segment", image, "--markers", markers, "-o", output, *options])


def assert_mask(label=1, path="mask.png"):
    with Image.open(path) as mask:
        assert ((np.array(mask) == label) != INSIDE).mean() < 0.005


@pytest.mark.parametrize("name", STROKES)
def test_strokes_however_they_were_saved(name):
    STROKES[name].save(name)
    markers, _ = read_strokes(name, read_image("photo.png"))
    labels = [markers[ids() == line].max() for line in (1, 2, 3)]
    # Pillow orders these two palettes itself, and their indices are the labels.
    assert (sorted(labels) if name in ("palette-clear.png", "clear.gif") else labels) == [1, 2, 3]
    assert markers.max() == 3
    for line, label in enumerate(labels, 1):
        drawn = ids() == line
        assert not (markers == label)[~ndimage.binary_dilation(drawn, iterations=4)].any()
        assert (markers[drawn] == label).mean() > 0.15


def test_white_paper_is_not_taken_for_a_mostly_white_photograph():
    photo = np.where(INSIDE[..., None], 90, np.full((120, 160, 3), 255)).astype(np.uint8)
    STROKES["opaque-rgba.png"].save("white.png")
    assert_array_equal(read_strokes("white.png", photo)[0], ids())


def test_touching_strokes_and_single_pixels_all_count():
    markers = np.zeros((120, 160), np.uint8)
    markers[10:20, 10:40] = np.repeat([4, 5, 6], 10)
    markers[60, ::4] = np.arange(10, 50)
    Image.fromarray(markers).save("many.png")
    assert_array_equal(read_strokes("many.png", np.array(PHOTO))[0], markers)


def hidden_behind_transparency():
    rgba = np.random.default_rng(0).integers(0, 256, (120, 160, 4), np.uint8)
    rgba[INSIDE], rgba[~INSIDE, 3] = 200, 0
    return Image.fromarray(rgba)


PHOTOS = {
    "rgb.jpg": PHOTO,
    "cmyk.jpg": PHOTO.convert("CMYK"),
    "grey.png": PHOTO.convert("L"),
    "grey-alpha.png": PHOTO.convert("LA"),
    "palette.gif": PHOTO.quantize(32),
    "rgba.png": PHOTO.convert("RGBA"),
    "cut-out.png": hidden_behind_transparency(),
    "1-bit.tif": Image.fromarray(INSIDE),
    "palette.tif": PHOTO.quantize(32),
    "cmyk.tif": PHOTO.convert("CMYK"),
    "cut-out.tif": hidden_behind_transparency(),
    "1-bit.png": Image.fromarray(INSIDE),
    "16-bit.png": Image.fromarray(np.array(PHOTO.convert("L"), np.uint16) * 200),
    "float.tif": Image.fromarray(np.array(PHOTO.convert("L"), np.float32) / 255),
}


@pytest.mark.parametrize("name", PHOTOS)
def test_photographs_however_they_were_saved(name):
    PHOTOS[name].save(name)
    assert segment(image=name) == 0
    assert_mask()


@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_exif_rotation(orientation, turn, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.rotate(turn, expand=True).save(f"turned.{suffix}", exif=exif)
    assert segment(image=f"turned.{suffix}") == 0
    assert_mask()
    with Image.open("strokes.png") as strokes:
        strokes.rotate(turn, expand=True).save("turned.png", exif=exif)
    assert segment(image=f"turned.{suffix}", markers="turned.png") == 0
    assert_mask()


def test_the_mask_keeps_ids_and_colours(capsys):
    indexed(ids((7, 3, 3)), [(0, 0, 0)] * 3 + [BLUE] * 4 + [RED]).save("strokes.png")
    assert segment("--json") == 0
    assert_mask(7)
    with Image.open("mask.png") as mask:
        assert mask.convert("RGB").getpixel((85, 60)) == RED
    regions = json.loads(capsys.readouterr().out)["labels"]
    assert [(each["label"], each["colour"]) for each in regions] == [(3, "#0a28f0"), (7, "#e6141e")]
    assert segment("--only", "7", output="mask.tif") == 0
    assert_mask(255, "mask.tif")


def test_ids_over_255():
    Image.fromarray(ids((1000, 2, 2), np.uint16)).save("strokes.png")
    assert segment() == 0
    assert_mask(1000)


def test_remarks(capsys):
    PHOTO.save("pages.tif", save_all=True, append_images=[PHOTO])
    Image.fromarray(ids((1, 0, 0))).save("strokes.png")
    assert segment(image="pages.tif") == 0
    remarks = capsys.readouterr().err
    assert "holds 2 images" in remarks
    assert "holds one label" in remarks


def claim_size(folder, side):
    """Write a PNG file whose header claims `side` x `side` pixels."""
    data = (folder / "photo.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    body = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    (folder / f"{side}.png").write_bytes(body)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "absent.jpg"}, "absent.jpg: No such file"),
        ({"image": "text.jpg"}, "text.jpg is not an image"),
        ({"image": "cut.jpg"}, "cut.jpg is damaged or cut short"),
        ({"markers": "cut.png"}, "cut.png is damaged or cut short"),
        ({"image": "12000.png"}, "12000.png is too large"),
        ({"image": "90000.png"}, "90000.png is too large"),
        ({"image": "nan.tif"}, "NaN"),
        ({"markers": "turned.png"}, "120 x 160 pixels, but the image is 160 x 120"),
        ({"markers": "white.png"}, "holds no strokes"),
        ({"markers": "clear.png"}, "holds no strokes"),
        ({"markers": "photo.png"}, "holds no strokes"),
        ({"markers": "noise.png"}, "does not look like strokes"),
        ({"output": "mask.jpg"}, "must end in .png or .tif"),
        ({"output": "photo.png"}, "also an input"),
        ({"output": "absent/mask.png"}, "folder does not exist"),
    ],
)
def test_mistakes_are_one_line_and_lose_nothing(folder, capsys, options, message):
    (folder / "text.jpg").write_text("not a picture")
    Image.new("L", SIZE, 1).save("mask.png")
    earlier = (folder / "mask.png").read_bytes()
    for name in ("cut.jpg", "cut.png"):
        PHOTO.save(name)
        (folder / name).write_bytes((folder / name).read_bytes()[:1200])
    claim_size(folder, 12000)
    claim_size(folder, 90000)
    Image.fromarray(np.where(INSIDE, np.nan, 0).astype(np.float32)).save("nan.tif")
    Image.new("L", (120, 160)).save("turned.png")
    Image.new("RGB", SIZE, "white").save("white.png")
    Image.new("RGBA", SIZE).save("clear.png")
    Image.fromarray((NOISE * 13).astype(np.uint8)).save("noise.png")
    assert segment(**options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (folder / "mask.png").read_bytes() == earlier


@pytest.mark.parametrize("name", ["other.png", "more-strokes.png", "notes.png"])
def test_only_an_earlier_mask_is_replaced_unless_forced(folder, capsys, name):
    PHOTO.convert("L").save("other.png")
    STROKES["palette.png"].save("more-strokes.png")
    (folder / "notes.png").write_text("notes")
    before = (folder / name).read_bytes()
    assert segment(output=name) == 1
    assert "--force" in capsys.readouterr().err
    assert (folder / name).read_bytes() == before
    assert segment("--force", output=name) == segment("--only", "1", output=name) == 0
    assert segment(output=name) == 0
    assert_mask(1, name)
