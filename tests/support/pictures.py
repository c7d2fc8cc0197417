"""Images for tests."""

import io

from PIL import Image


def picture(colour="red", size=(40, 20), kind="PNG", **options):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def seen_in(request):
    """The size of each image in a request, and the colour of its first pixel."""
    opened = [Image.open(io.BytesIO(data)) for data in request.images]
    return [(one.size, one.convert("RGB").getpixel((0, 0))) for one in opened]
