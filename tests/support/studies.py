"""Synthetic studies whose true effects are known."""

import math
from functools import cache

import cv2
import numpy as np

from tests.support import scenes
from wsau_app import analyze_frame

FRAME_RATE = 30


def write_scripted_video(path, script, seed=0, beside=None):
    """One letter each half second: s smiling, r neutral, m masked, and a space for no face.

    `beside` is a second person's script. Everyone sways, or they would pass for a photo.
    """
    people_by_letter = {
        "s": scenes.create_smiling_person(),
        "r": _create_unsmiling_person(),
        "m": _create_masked_person(),
    }
    frames = []
    for index in range(len(script) * FRAME_RATE // 2):
        sway = 6 * math.sin(index / 9 + seed)
        people = [
            {**people_by_letter[letter], "x": x + sway, "width": width}
            for letters, x, width in ((script, 110, 90), (beside, 310, 80))
            if letters and (letter := letters[index * 2 // FRAME_RATE]) != " "
        ]
        frames.append(
            scenes.render_scene(
                *people, size=(420 if beside else 224, 208), background_level=140 + seed
            )
        )
    return scenes.write_video(path, frames)


def write_manifest(path, *rows, header="path,participant,face,rest,trials,start_s"):
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def write_bids_log(path, *trials):
    """A BIDS events file."""
    lines = ["onset\tduration\ttrial_type", *("\t".join(map(str, trial)) for trial in trials)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_psychopy_log(path, *trials):
    """With its byte-order mark, trailing commas, and the rows of routines that are no trials."""
    lines = [
        "valence,trials.thisN,welcome.started,image.started,image.stopped,key.keys,participant,",
        ",,0.02,,,None,x,",
        *(
            f"{name},{index},,{onset_s},{onset_s + duration_s},\"['a', 'b']\",x,"
            for index, (onset_s, duration_s, name) in enumerate(trials)
        ),
        ",,,,,,x,",
    ]
    path.write_text("\r\n".join(lines) + "\r\n", encoding="utf-8-sig", newline="")
    return path


@cache
def _create_masked_person():
    return scenes.add_occlusion(scenes.create_smiling_person(), "mouth")


@cache
def _create_unsmiling_person():
    """The smiling person with the other portrait's neutral mouth and cheeks."""
    heads = scenes.get_neutral_head(), scenes.get_smiling_head()
    points = [analyze_frame(head).faces[0].points for head in heads]
    transform = cv2.estimateAffinePartial2D(points[0][10:31], points[1][10:31])[0]
    donor = cv2.warpAffine(heads[0], transform, heads[1].shape[:2])
    mask = np.zeros_like(donor)
    centre = points[1][31:43].mean(0).round().astype(int).tolist()
    cv2.ellipse(mask, centre, (58, 42), 0, 0, 360, (255, 255, 255), -1)
    return {"head": cv2.seamlessClone(donor, heads[1], mask, centre, cv2.NORMAL_CLONE)}
