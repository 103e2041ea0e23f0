"""A study's predictions as DICOM in that study: a coded measurement report (TID 1500), and secondary captures."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import highdicom
import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from monai_breast import __version__
from monai_breast.data.boxes import Box
from monai_breast.data.concepts import concept_phrase
from monai_breast.reports.structured import NOTICE

MANUFACTURER = "monai-breast"
_SCHEME = "99MONAIBREAST"
_PERCENT = Code("%", "UCUM", "percent")
_SIDES = {"L": codes.SCT.Left, "left": codes.SCT.Left, "R": codes.SCT.Right, "right": codes.SCT.Right}
_PROCEDURES = {"baa_mil": codes.LN.CTUnspecifiedBodyRegion, "cem": codes.LN.BreastFfdMammogram}
_PROCEDURES["cbm"] = codes.LN.MRIUnspecifiedBodyRegion
# DICOM lets these be empty but not absent. Anonymisers remove them all the same.
_PRESENT = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_FACE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5]])


@dataclass(frozen=True)
class Result:
    """One case's `answer`, as its JSON holds it, the headers of the images that it rests on, and for MRI its box."""

    answer: Mapping[str, Any]
    sources: Sequence[Dataset]
    box: Box | None = None


def structured_report(results: Sequence[Result], model: Mapping[str, Any]) -> Dataset:
    """One measurement group a case. It is marked as neither verified nor final."""
    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[model["version"]]), MANUFACTURER)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    content = sr.MeasurementReport(context, _PROCEDURES[model["bundle"]], [_group(one, model) for one in results])
    first, *others = {one.SOPInstanceUID: one for result in results for one in result.sources}.values()
    series = _series("report", 9001, model)
    report = sr.Comprehensive3DSR([_completed(first), *others], content, is_complete=True, **series)
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeResponsibleOrganization = _SCHEME, MANUFACTURER
    report.CodingSchemeIdentificationSequence = [scheme]
    return report


def secondary_captures(pictures: Sequence[tuple[Result, np.ndarray]], model: Mapping[str, Any]) -> list[Dataset]:
    """One series of RGB pictures, each of which names its source images."""
    series, captures = _series("explanation", 9002, model), list[Dataset]()
    for number, (result, pixels) in enumerate(pictures, start=1):
        own: dict[str, Any] = series | {"sop_instance_uid": generate_uid(), "instance_number": number}
        capture: Dataset = highdicom.sc.SCImage.from_ref_dataset(
            _completed(result.sources[0]), pixels, "RGB", 8, "PATIENT", patient_orientation=("L", "P"), **own
        )
        # The picture has several views, and the series may have both breasts.
        capture.PatientOrientation, capture.BodyPartExamined = "", "CHEST"
        capture.pop("Laterality", None)
        capture.ImageType, capture.SourceImageSequence = ["DERIVED", "SECONDARY"], list(map(_reference, result.sources))
        captures.append(capture)
    return captures


def _series(kind: str, number: int, model: Mapping[str, Any]) -> dict[str, Any]:
    marks = "".join(f"{mark.upper()} " for mark in model["marks"])
    return {
        "series_instance_uid": generate_uid(),
        "series_number": number,
        "sop_instance_uid": generate_uid(),
        "instance_number": 1,
        "series_description": f"{marks}Research only: {model['bundle']} {kind}"[:64],
        "manufacturer": MANUFACTURER,
        "software_versions": __version__,
        "specific_character_set": "ISO_IR 192",
    }


def _completed(source: Dataset) -> Dataset:
    copy = deepcopy(source)
    copy.decode()  # its names are written again as UTF-8
    for keyword in _PRESENT:
        copy.setdefault(keyword, "")
    if not copy.get("ClinicalTrialSubjectID"):  # a trial without its subject is invalid
        del copy["ClinicalTrialSponsorName":"PatientIdentityRemoved"]
    return copy


def _reference(source: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    return item


def _group(result: Result, model: Mapping[str, Any]) -> Any:
    answer, scored = result.answer, result.answer["probability"] is not None
    evaluations = [(codes.DCM.SummaryOfAnalyses, codes.DCM.Succeeded if scored else codes.DCM.Failed)]
    evaluations += [(_ours("mark", "Model mark"), _ours(mark, mark)) for mark in model["marks"]]
    shared: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(generate_uid(), answer["case_id"]),
        "algorithm_id": sr.AlgorithmIdentification(f"{MANUFACTURER} {model['bundle']}", model["version"]),
        "finding_sites": [sr.FindingSite(codes.SCT.Breast, _SIDES.get(answer.get("side", "")))],
        "measurements": _measurements(answer, model) if scored else None,
        "qualitative_evaluations": [sr.QualitativeEvaluation(*pair) for pair in evaluations + _calls(answer)],
    }
    uids = [(one.SOPClassUID, one.SOPInstanceUID) for one in result.sources]
    if result.box and (frame := result.sources[0].get("FrameOfReferenceUID")):
        faces = [result.box.points(np.column_stack([_FACE, np.full(5, end)])) for end in (-0.5, 0.5)]
        surface = sr.VolumeSurface("POLYGON", faces, frame, [sr.SourceImageForSegmentation(*pair) for pair in uids])
        group: Any = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_volume_surface=surface, finding_type=codes.SCT.Lesion, **shared
        )
    else:
        images = [sr.SourceImageForMeasurementGroup(*pair) for pair in uids]
        group = sr.MeasurementsAndQualitativeEvaluations(source_images=images, **shared)
    doubts = answer["doubts"] and f"Doubts: {'; '.join(answer['doubts'])}."
    reason = answer["reason"] and f"Cannot assess: {answer['reason']}"
    for text in filter(None, (reason, answer.get("narrative"), answer.get("explanation"), doubts, NOTICE)):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
    return group


def _measurements(answer: Mapping[str, Any], model: Mapping[str, Any]) -> list[sr.Measurement]:
    values = [(codes.DCM.ProbabilityOfCancer, 100 * answer["probability"], _PERCENT)]
    values += [(codes.DCM.ThresholdValue, 100 * answer["threshold"], _PERCENT)]
    values += [(codes.SCT.LongAxis, size, codes.UCUM.Millimeter) for size in answer.get("size_mm", ())[:1]]
    return [sr.Measurement(*one) for one in values]


def _calls(answer: Mapping[str, Any]) -> list[tuple[Code, Code]]:
    if answer["call"] is None:
        return []
    calls = [
        (_ours("call", "Model's call"), codes.SCT.Malignant if answer["call"] else _ours("benign", "Not malignant"))
    ]
    if category := answer.get("category"):
        calls += [(codes.DCM.AssessmentCategory, _ours(f"category.{category}", category))]
        calls += [(codes.DCM.RecommendedFollowUp, _ours(f"management.{category}", answer["management"]))]
    present = [one["concept"] for one in answer.get("descriptors", ()) if one["present"]]
    return calls + [(_ours("descriptor", "Descriptor"), _ours(name, concept_phrase(name))) for name in present]


def _ours(value: str, meaning: str) -> Code:
    """Under our private scheme. DICOM takes a backslash for a separator, and 64 characters at most."""
    return Code(value.replace("\\", "/"), _SCHEME, meaning.replace("\\", "/")[:64])
