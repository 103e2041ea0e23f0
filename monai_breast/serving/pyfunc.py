"""An exported model as an MLflow pyfunc: a manifest's rows in, and for each row its case's prediction."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from monai_breast.data.files import write_table
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import read_manifest
from monai_breast.engines.memory import reusing_memory
from monai_breast.errors import InputError
from monai_breast.reports.case_pages import prediction_row
from monai_breast.serving.predictor import Predictor

_UNUSED = ("concepts", "report")
_OUTPUTS = {"case_id": "string", "probability": "double", "call": "long", "status": "string"}
_OUTPUTS |= {"reason": "string", "score": "double", "doubts": "string", "note": "string"}


def signature(bundle: str) -> ModelSignature:
    """Optional cells may be of any type, since pandas reads ids such as 17 as numbers."""
    layout = LAYOUTS[bundle]
    optional = ["case_id", "patient_id", *layout.optional_files, *layout.options, "synthetic"]
    inputs = [ColSpec("string", name) for name in layout.files]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional if name not in _UNUSED]
    outputs = [ColSpec(kind, name, required=kind == "string") for name, kind in _OUTPUTS.items()]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


class RegisteredModel:
    def __init__(self, folder: str) -> None:
        self.predictor = Predictor(folder)

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Paths are relative to the working directory."""
        cells, record = model_input.convert_dtypes().astype("string").fillna(""), self.predictor.record
        with TemporaryDirectory() as temporary:
            # Numbered, since the reader would skip an empty row.
            write_table(sheet := Path(temporary, "input.csv"), [["", *cells], *cells.reset_index().to_numpy()])
            try:
                manifest = read_manifest(sheet, record["bundle"], labelled=False, skip=_UNUSED, folder=Path.cwd())
            except InputError as error:
                raise MlflowException.invalid_parameter_value(str(error)) from error
        marks, rows = self.predictor.marks(synthetic=manifest.synthetic), dict[int, Any]()
        with reusing_memory():
            for case, one in zip(manifest.cases, self.predictor.each(manifest.cases, explain=False), strict=True):
                row = prediction_row(case["case_id"], one.without_rows(), marks)
                row["reason"] = row["reason"].replace("manifest's folder", "working directory")
                rows |= dict.fromkeys(case["rows"], row)
        table = pd.DataFrame([rows[number] for number in sorted(rows)], index=model_input.index)
        return table.astype({"probability": "Float64", "score": "Float64", "call": "Int64"})


def _load_pyfunc(folder: str) -> RegisteredModel:
    """MLflow calls this."""
    return RegisteredModel(folder)
