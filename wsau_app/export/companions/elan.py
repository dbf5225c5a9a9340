"""Writes events and marks as an ELAN file (EAF 3.0), with one tier for each face and AU."""

import mimetypes
import os
import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.export.companions.event_tables import EventTableWriter
from wsau_app.media.sequence import get_header

_LINGUISTIC_TYPE = "action-unit"
_INVALID_XML_CHARACTER = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_MIN_MARK_DURATION_S = 0.04  # ELAN has no zero-length annotations


class _Annotation(NamedTuple):
    onset_s: float
    offset_s: float
    text: str


type _Tiers = dict[tuple[str, str], list[_Annotation]]
"""Keyed by tier name and participant."""


class ElanWriter(EventTableWriter):
    SUFFIX = ".eaf"
    IS_SHARED = False

    def finish(self) -> None:
        source = self.provenance.source
        video_path = None if source.image_paths else source.path
        tiers = self._build_tiers()
        lead_in_s = get_header(source).lead_in_s if video_path else 0
        _write_document(self.path, tiers, video_path, lead_in_s)

    def _build_tiers(self) -> _Tiers:
        tiers: _Tiers = defaultdict(list)
        for event in sorted(self._event_finder.finish()):
            face_label = f"face {event.face_id}"
            au_code = format_au(event.au)
            tier_name = f"{face_label} {au_code} {get_action_unit(event.au).name}"
            participant = self.provenance.get_face_name(event.face_id) or face_label
            text = f"{au_code} (corrected)" if event.corrected else au_code
            tiers[tier_name, participant].append(_Annotation(event.onset_s, event.offset_s, text))
        for onset_s, offset_s, kind, text in sorted(self.provenance.marks):
            # Annotations in one tier must not overlap, so use the first of "kind", "kind 2", ...
            # that is free at `onset_s`.
            candidates = (tiers[f"{kind} {number}".removesuffix(" 1"), ""] for number in count(1))
            free_tier = next(
                tier for tier in candidates if not tier or tier[-1].offset_s <= onset_s
            )
            end_s = max(offset_s, onset_s + _MIN_MARK_DURATION_S)
            free_tier.append(_Annotation(onset_s, end_s, text or kind))
        return tiers


def _write_document(path: Path, tiers: _Tiers, video_path: Path | None, lead_in_s: float) -> None:
    document = Element(
        "ANNOTATION_DOCUMENT",
        {
            "AUTHOR": "wsau",
            "DATE": datetime.now().astimezone().isoformat(timespec="seconds"),
            "FORMAT": "3.0",
            "VERSION": "3.0",
            "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
            "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
        },
    )
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video_path and not _INVALID_XML_CHARACTER.search(str(video_path)):
        media_url = unquote(video_path.as_uri())  # ELAN does no percent-decoding
        mime_type = mimetypes.guess_type(video_path)[0] or "video/*"
        media = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=media_url, MIME_TYPE=mime_type)
        with suppress(ValueError):  # there is no relative path to another Windows drive
            relative_path = Path(os.path.relpath(video_path, path.parent)).as_posix()
            media.set("RELATIVE_MEDIA_URL", f"./{relative_path}")
    annotations = [annotation for tier in tiers.values() for annotation in tier]
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(annotations))

    time_order = SubElement(document, "TIME_ORDER")
    boundaries = sorted(
        (max(0, round(1000 * (lead_in_s + time_s))), index, is_offset)
        for index, annotation in enumerate(annotations)
        for is_offset, time_s in ((False, annotation.onset_s), (True, annotation.offset_s))
    )
    slot_ids = {}
    for slot_number, (time_ms, index, is_offset) in enumerate(boundaries, 1):
        slot_id = f"ts{slot_number}"
        slot_ids[index, is_offset] = slot_id
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(time_ms))

    indices = count()
    for (tier_name, participant), tier in tiers.items():
        tier_element = SubElement(
            document,
            "TIER",
            LINGUISTIC_TYPE_REF=_LINGUISTIC_TYPE,
            PARTICIPANT=_sanitize_text(participant),
            TIER_ID=_sanitize_text(tier_name),
        )
        for annotation in tier:
            index = next(indices)
            element = SubElement(
                SubElement(tier_element, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{index + 1}",
                TIME_SLOT_REF1=slot_ids[index, False],
                TIME_SLOT_REF2=slot_ids[index, True],
            )
            SubElement(element, "ANNOTATION_VALUE").text = _sanitize_text(annotation.text)
    SubElement(
        document,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID=_LINGUISTIC_TYPE,
        TIME_ALIGNABLE="true",
    )
    indent(document)
    ElementTree(document).write(path, encoding="UTF-8", xml_declaration=True)


def _sanitize_text(text: str) -> str:
    return _INVALID_XML_CHARACTER.sub(" ", text)
