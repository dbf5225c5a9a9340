"""Images and videos with known content, made from two public-domain portraits."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from matplotlib import cbook
from PIL import Image

from wsau_app import analyze_frame
from wsau_app.core.paths import SAMPLE_IMAGE

HEAD_SIDE = 300  # the side of a head's tile; its face is half as wide


def crop_head(path):
    """A square tile around the image's face."""
    rgb = np.array(Image.open(path).convert("RGB"))
    left, top, width, height = analyze_frame(rgb).faces[0].box
    scale = HEAD_SIDE / 2 / width
    transform = np.array([[scale, 0, 0], [0, scale, 0]])
    transform[:, 2] = HEAD_SIDE / 2 - scale * np.array([left + width / 2, top + height / 2])
    return cv2.warpAffine(rgb, transform, (HEAD_SIDE, HEAD_SIDE), borderMode=cv2.BORDER_REPLICATE)


@cache
def get_smiling_head():
    return crop_head(SAMPLE_IMAGE)


@cache
def get_neutral_head():
    return crop_head(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def paint_closed_eyes(head):
    """Paint lids over the eyes, in the colour of the skin, with a line of lashes."""
    points = analyze_frame(head).faces[0].points
    painted = head.copy()
    for eye in (points[19:25], points[25:31]):
        centre = eye.mean(0)
        half_width = np.ptp(eye[:, 0]) * 0.62
        skin = head[int(centre[1] + 1.3 * half_width), int(centre[0])] * 0.93
        position = tuple(centre.round().astype(int).tolist())
        cv2.ellipse(
            painted,
            position,
            (int(half_width), int(half_width * 0.55)),
            0,
            0,
            360,
            skin.tolist(),
            -1,
        )
        cv2.ellipse(
            painted, position, (int(half_width * 0.9), 4), 0, 0, 180, (45, 30, 25), 2, cv2.LINE_AA
        )
    return cv2.GaussianBlur(painted, (3, 3), 0)


def create_smiling_person(**placement):
    return {"head": get_smiling_head(), **placement}


def create_neutral_person(**placement):
    return {"head": get_neutral_head(), **placement}


def render_scene(*people, size=(640, 480), background_level=150):
    """Later people stand in front. `width` is the face's, in pixels."""
    frame = np.full((size[1], size[0], 3), background_level, np.uint8)
    for person in people:
        scale = person.get("width", 130) / (HEAD_SIDE / 2)
        head = person["head"]
        head = cv2.GaussianBlur(head, (0, 0), 0.4 / scale) if scale < 0.6 else head
        transform = cv2.getRotationMatrix2D(
            (HEAD_SIDE / 2, HEAD_SIDE / 2), -person.get("roll", 0), scale
        )
        transform[:, 2] += np.array([person.get("x", size[0] / 2), person.get("y", size[1] / 2)])
        transform[:, 2] -= HEAD_SIDE / 2
        oval = np.zeros((HEAD_SIDE, HEAD_SIDE), np.uint8)
        cv2.ellipse(oval, (HEAD_SIDE // 2, HEAD_SIDE // 2), (115, 148), 0, 0, 360, 1, -1)
        inside = cv2.warpAffine(oval, transform, size) > 0
        frame[inside] = cv2.warpAffine(head, transform, size)[inside]
    return frame


def write_video(
    path, frames, codec="libx264", times=None, rotation=0, mirrored=False, aspect=1, **options
):
    """`times` are in milliseconds; without them the rate is 30 frames/s."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixel_format = options.pop("pix_fmt", "yuv420p")
    muxer = options.pop("muxer", {})
    options = {"libx264": {"preset": "veryfast", "crf": "18"}}.get(codec, {}) | options
    time_base = Fraction(1, 1000 if times else 30)
    with av.open(str(path), "w", container_options=muxer) as container:
        stream = container.add_stream(codec, 30, options)
        stream.cctx.pix_fmt = pixel_format
        stream.cctx.time_base = time_base
        stream.cctx.bit_rate = 0 if "crf" in options else 4_000_000
        stream.cctx.sample_aspect_ratio = Fraction(aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, rgb in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = rgb.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            frame.pts = times[index] if times else index
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_image(path, rgb, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path, **options)
    return path


def render_random_scene(person, seed):
    random = np.random.default_rng(seed)
    placement = person(width=random.uniform(100, 150), roll=random.uniform(-15, 15))
    return render_scene(placement, size=(320, 320), background_level=int(random.integers(60, 220)))


def write_labelled_directory(directory, seeds=range(6)):
    for name, person in (("Happy", create_smiling_person), ("neutral", create_neutral_person)):
        for seed in seeds:
            write_image(directory / name / f"{seed}.png", render_random_scene(person, seed))
    return directory


def add_occlusion(person, face_region, colour=(150, 200, 230)):
    """The person with a mask over their `mouth`, or lenses over their `eyes`."""
    head = person["head"].copy()
    points = analyze_frame(head).faces[0].points
    if face_region == "mouth":
        shapes = [(points[31:43].mean(0), (68, 52))]
    else:
        shapes = [(points[eye].mean(0) + np.array([0, 3]), (28, 17)) for eye in np.s_[19:25, 25:31]]
    for centre, half_sizes in shapes:
        cv2.ellipse(head, centre.round().astype(int).tolist(), half_sizes, 0, 0, 360, colour, -1)
    return {**person, "head": cv2.GaussianBlur(head, (3, 3), 0)}


def write_two_stream_video(path):
    """A wall, and in a second video stream a smile."""
    images = render_scene(size=(320, 240)), render_scene(create_smiling_person())
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream("libx264", 30, width=p.shape[1], height=len(p)) for p in images
        ]
        for stream, rgb in zip(streams, images, strict=True):
            for _ in range(5):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
            container.mux(stream.encode(None))
    return path
