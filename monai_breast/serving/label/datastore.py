"""The worklist as MONAI Label's datastore. A label is a box; its tags are `final` and each revision's number."""

from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from monai_breast.data.annotations import file_name
from monai_breast.errors import InputError
from monai_breast.serving.label.worklist import Worklist

_FINAL = "final"


class BoxDatastore(Datastore):
    def __init__(self, worklist: Worklist) -> None:
        self.worklist = worklist

    def status(self) -> dict[str, Any]:
        return {"total": len(self.list_images()), "completed": len(self.get_labeled_images())}

    def json(self) -> dict[str, Any]:
        return {"objects": {case_id: self._describe(case_id) for case_id in self.list_images()}}

    def list_images(self) -> list[str]:
        return list(self.worklist.cases)

    def get_labeled_images(self, *_: Any) -> list[str]:
        return self.worklist.submitted()

    def get_unlabeled_images(self, *_: Any) -> list[str]:
        return self.worklist.waiting()

    def get_image_uri(self, image_id: str) -> str:
        return str(self.worklist.image_path(image_id))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """Slicer downloads to `name`, and shows `PatientID` as the volume's title."""
        side = self.worklist.case(image_id)["side"]
        notes = [{"L": "left", "R": "right"}[side]] if side else []
        title = image_id + "".join(f" ({note})" for note in notes + ["synthetic"] * self.worklist.synthetic)
        return {"name": f"{file_name(image_id)}.nrrd", "PatientID": title, "side": side}

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        return str(self._tagged(label_id).get(label_tag, ""))

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        path = self._tagged(label_id).get(label_tag)
        return self.worklist.folder.about(path) if path else {}

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag != _FINAL:
            raise InputError(f"Only the tag {_FINAL!r} can be submitted.")
        self.worklist.submit(image_id, Path(label_filename), str(label_info.get("client_id") or "")[:200])
        return image_id

    def _tagged(self, case_id: str) -> dict[str, Path]:
        revisions = self.worklist.folder.revisions(self.worklist.case(case_id)["case_id"])
        numbered = {str(int(path.name[:4])): path for path in revisions}
        return numbered | {_FINAL: revisions[-1]} if revisions and case_id not in self.worklist.moved else numbered

    def _describe(self, case_id: str) -> dict[str, Any]:
        labels = {tag: {"ext": ".json", "info": self.get_label_info(case_id, tag)} for tag in self._tagged(case_id)}
        return {"image": {"ext": ".nrrd", "info": self.get_image_info(case_id)}, "labels": labels}

    def update_image_info(self, *_: Any) -> None:
        """MONAI Label notes here when a case was offered, which the worklist counts itself."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError("This server offers only the manifest's images, and keeps every box that it was given.")

    add_image = remove_image = remove_label = update_label_info = get_dataset_archive = datalist = refresh = _refuse
    get_image = get_label = get_labels_by_image_id = get_label_by_image_id = _refuse
    name = set_name = description = set_description = _refuse
