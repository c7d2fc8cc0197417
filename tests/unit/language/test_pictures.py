"""Scaling images."""

import io
import random

import pytest
from PIL import Image

from tests.support.pictures import picture
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.language.pictures import scaled


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "A CAMERA"})
    data, said = scaled("a", picture(size=(40, 20), kind="JPEG", exif=exif))
    assert said == "20 by 40 pixels" and b"A CAMERA" not in data


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGBA", "I;16"])
def test_every_kind_of_png_is_read(mode):
    Image.new(mode, (8, 8)).save(file := io.BytesIO(), "PNG")
    assert Image.open(io.BytesIO(scaled("a", file.getvalue())[0])).size == (8, 8)


def test_noise_is_compressed_until_it_fits():
    Image.frombytes("RGB", (1600, 1600), random.Random(1).randbytes(3 * 1600**2)).save(
        file := io.BytesIO(), "BMP"
    )
    assert len(scaled("a", file.getvalue())[0]) <= limits.IMAGE_BYTES


def test_a_small_file_of_a_huge_image_is_refused_unread():
    Image.new("1", (8200, 8200)).save(file := io.BytesIO(), "PNG")
    with pytest.raises(InvalidInput, match="pixels"):
        scaled("a", file.getvalue())


def test_sixteen_bits_of_grey_stay_grey():
    Image.new("I;16", (8, 8), 32_768).save(file := io.BytesIO(), "PNG")
    assert Image.open(io.BytesIO(scaled("a", file.getvalue())[0])).getpixel((0, 0)) == (128, 128, 128)
