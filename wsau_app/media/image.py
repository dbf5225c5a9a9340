"""Reads still images."""

import re
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pi_heif
import simplejpeg
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from wsau_app.core.arrays import PixelArray
from wsau_app.core.errors import WsauError
from wsau_app.media.frame import MAX_SIDE, PlanarImage, convert_to_8_bits, detect_bit_depth

MAX_MEGAPIXELS = 120

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "HEIF", "TIFF", "WEBP")
_16_BIT_DECODER_ARGUMENTS = re.compile(r";16[BLN]|65535")
# libjpeg also warns of harmless padding that cameras write, which must not match: a few bytes
# after the image data, or any number between headers.
_JPEG_DAMAGE_WARNING = re.compile(
    r"premature end|bad \w+ code|found marker|\d{3} extraneous .* 0xd[0-79]", re.IGNORECASE
)
_TRANSFORMS_BY_ORIENTATION: dict[object, Callable[[PixelArray], PixelArray]] = {
    2: np.fliplr,
    3: lambda rgb: np.rot90(rgb, 2),
    4: np.flipud,
    5: lambda rgb: rgb.swapaxes(0, 1),
    6: lambda rgb: np.rot90(rgb, -1),
    7: lambda rgb: np.rot90(rgb, 2).swapaxes(0, 1),
    8: np.rot90,
}

pi_heif.register_heif_opener()


def read_image(path: Path, longest_side: int | None = None) -> PlanarImage:
    """Read an image upright. With `longest_side`, a JPEG may be decoded smaller and faster."""
    try:
        with Image.open(path, formats=_PILLOW_FORMATS) as image:
            width, height = image.size
            if width * height > MAX_MEGAPIXELS * 1e6 or max(width, height) > MAX_SIDE:
                raise WsauError(
                    f"{path}: {width}x{height} pixels is past the limit of "
                    f"{MAX_MEGAPIXELS} megapixels or {MAX_SIDE} pixels a side"
                )
            if longest_side:
                image.draft("RGB", (longest_side, longest_side))
            elif image.format in ("JPEG", "MPO") and (rgb := _decode_jpeg(path)) is not None:
                orientation = image.getexif().get(ExifTags.Base.Orientation)
                if transform := _TRANSFORMS_BY_ORIENTATION.get(orientation):
                    rgb = np.ascontiguousarray(transform(rgb))
                return PlanarImage.from_rgb(rgb)
            elif _is_16_bit_colour(image):
                return PlanarImage.from_rgb(_decode_16_bit_colour(path))
            ImageOps.exif_transpose(image, in_place=True)
            return PlanarImage.from_rgb(_convert_to_rgb(image))
    except MemoryError:
        raise WsauError(f"{path}: there is not enough memory to read it") from None
    except Image.DecompressionBombError as error:  # the host program may have set Pillow's limit
        raise WsauError(
            f"{path}: past the limit of {MAX_MEGAPIXELS} megapixels, or Pillow's ({error})"
        ) from None
    except UnidentifiedImageError:
        raise WsauError(f"{path}: not an image, or damaged") from None
    except WsauError:
        raise
    except Exception as error:  # on damaged tags, Pillow's decoders raise errors of any type
        cause = getattr(error, "strerror", None) or f"damaged image ({str(error).strip()})"
        raise WsauError(f"{path}: {cause}") from None


def _decode_jpeg(path: Path) -> PixelArray | None:
    """Decode in half of Pillow's time, and detect damage.

    Return None on any error other than damage, so that the caller falls back to Pillow.
    """
    try:
        return np.asarray(simplejpeg.decode_jpeg(path.read_bytes(), strict=True))
    except ValueError as error:
        if _JPEG_DAMAGE_WARNING.search(str(error)):
            raise
    return None


def _is_16_bit_colour(image: ImageFile.ImageFile) -> bool:
    """Pillow truncates such an image to 8 bits, so only its decoder's arguments show the depth."""
    if not image.mode.startswith("RGB") or not image.tile:
        return False
    return bool(_16_BIT_DECODER_ARGUMENTS.search(str(image.tile[0].args)))


def _decode_16_bit_colour(path: Path) -> PixelArray:
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is None:
        raise ValueError("the file is truncated or corrupt")
    return cv2.cvtColor(convert_to_8_bits(bgr, detect_bit_depth(bgr)), cv2.COLOR_BGR2RGB)


def _convert_to_rgb(image: Image.Image) -> PixelArray:
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image).clip(0)
        if image.mode == "F" or samples.max() >= 2**16:  # 32-bit samples have no standard range
            samples = (samples / (np.percentile(samples, 99.9) or 1)).clip(0, 1) * (2**16 - 1)
        samples = samples.astype(np.uint16)
        image = Image.fromarray(convert_to_8_bits(samples, detect_bit_depth(samples)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
