import io

import numpy as np
import pytest
from PIL import Image

import intrinlab as il
from intrinlab import viz

GREYS = np.kron([[0, 51, 102], [153, 204, 255]], np.ones((8, 8))).astype(np.uint8)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    ("image", "format"),
    [
        *((Image.fromarray(GREYS).convert(x), "PNG") for x in ("L", "LA", "P", "RGB", "RGBA")),
        *((Image.fromarray(GREYS).convert(x), "TIFF") for x in ("CMYK", "YCbCr", "I", "F")),
        (Image.fromarray(GREYS).convert("RGB").convert("LAB"), "TIFF"),
        (Image.fromarray(GREYS).convert("CMYK"), "JPEG"),
        (Image.fromarray(GREYS), "GIF"),
        (Image.fromarray(GREYS * np.uint16(257)), "PNG"),
        (Image.fromarray(GREYS * np.uint16(257)), "PPM"),
        (Image.fromarray((GREYS * np.uint16(257)).astype(">u2")), "TIFF"),
        (Image.fromarray(GREYS / np.float32(255)), "TIFF"),
    ],
    ids=lambda x: getattr(x, "mode", x),
)
def test_every_mode_gives_the_same_picture(image, format):
    photo = viz.photograph(saved(image, format))
    assert photo.dtype == np.uint8 and photo.flags.writeable and photo.flags.c_contiguous
    np.testing.assert_allclose(photo.astype(int), np.dstack([GREYS] * 3), atol=2)


def test_it_is_turned_upright_and_laid_on_white():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was turned a quarter
    photo = viz.photograph(saved(Image.fromarray(GREYS), "PNG", exif=exif))
    np.testing.assert_array_equal(photo[..., 0], np.rot90(GREYS, -1))
    assert (viz.photograph(saved(Image.new("RGBA", (2, 2)), "PNG")) == 255).all()


def test_sizes(tmp_path):
    Image.fromarray(GREYS).save(path := tmp_path / "grüße.png")
    np.testing.assert_array_equal(viz.photograph(path, 3)[..., 0], GREYS[::8, ::8])
    assert viz.photograph(str(path), 100).shape == (16, 24, 3)
    np.testing.assert_array_equal(viz.photograph(path, (2, 1))[..., 0], [[51], [204]])
    assert viz.photograph().shape == (600, 512, 3)


def test_bad_arguments_are_named(tmp_path):
    cut_short = io.BytesIO(saved(Image.fromarray(viz.photograph()), "JPEG").read(2000))
    for source, message in [
        (tmp_path / "absent.jpg", "there is no file .*absent.jpg"),
        (tmp_path, "cannot be read"),
        (__file__, "cannot be read"),
        (cut_short, "truncated"),
        (3, "must be a path"),
    ]:
        with pytest.raises(il.Error, match=message):
            viz.photograph(source)
    for size in (0, 2.5, (1, 2, 3), (4, -1), "big"):
        with pytest.raises(il.Error, match="size must be"):
            viz.photograph(size=size)
