"""Making an image one that every provider takes."""

import io

from PIL import Image, ImageOps

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_LONG_EDGE = 1568


def scaled(name: str, data: bytes) -> tuple[bytes, str]:
    """Give the image as PNG or JPEG, with no metadata, and a description of its size."""
    if len(data) > limits.IMAGE_FILE:
        raise InvalidInput(f"{name} is over {limits.IMAGE_FILE // limits.MIB} MiB")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            if opened.width * opened.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            frames = getattr(opened, "n_frames", 1)
            picture = ImageOps.exif_transpose(opened)
            if picture.mode == "I;16":
                # Converting clips sixteen bits to eight, where it should scale them.
                picture = picture.point(lambda value: value / 256)
            picture = picture.convert("RGBA" if opened.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise InvalidInput(f"{name} has over {limits.IMAGE_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise InvalidInput(f"{name} is not a whole PNG, JPEG, GIF, WebP or BMP image") from None
    width, height = picture.size
    picture.thumbnail((_LONG_EDGE, _LONG_EDGE))
    said = f"{width} by {height} pixels"
    if picture.size != (width, height):
        said += f", shown at {picture.width} by {picture.height}"
    if frames > 1:
        said += f"; the first of {frames} frames"
    return _encoded(picture), said


def _encoded(picture: Image.Image) -> bytes:
    picture.info.clear()
    output = io.BytesIO()
    picture.save(output, "PNG")
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    for quality in (85, 60, 35, 10):
        if output.tell() > limits.IMAGE_BYTES:
            output = io.BytesIO()
            on_white.convert("RGB").save(output, "JPEG", quality=quality)
    return output.getvalue()
