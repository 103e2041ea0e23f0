"""The folder that `monai-deploy package` turns into a container."""

import re
import shlex
from pathlib import Path

import yaml

from monai_breast import __version__
from monai_breast.data.files import write_text
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.outputs import new_folder
from monai_breast.serving.code_copy import copy_code, extra_requirements, pinned_requirements
from monai_breast.serving.predictor import Predictor


def write_package(model: Path, output: Path) -> str:
    """Returns the command that builds it."""
    record = Predictor(model, "cpu").record  # one that does not load is never packed
    name = re.sub("[ _]", "-", " ".join(["monai-breast", record["bundle"], *record["marks"]]))
    title = record["title"] + "".join(f" ({mark})" for mark in [*record["marks"], "research only"])
    formats = {"input-formats": ["file"], "output-formats": ["file"]}
    config = {"application": {"title": title, "version": __version__, **formats}}
    config["resources"] = {"cpu": 2, "gpu": 0, "memory": "8Gi"}  # with 0, it is given any GPUs and needs none
    sdk = extra_requirements("deploy")
    with new_folder(output) as root:
        ModelFolder(model).copy_to(root / "models" / "model")
        copy_code(root / "app")
        write_text(root / "app" / "__main__.py", "from monai_breast.serving.deploy.app import main\n\nmain()\n")
        write_text(root / "app" / "requirements.txt", "".join(f"{line}\n" for line in pinned_requirements() + sdk))
        write_text(root / "app.yaml", yaml.safe_dump(config, sort_keys=False))
    options = {"--config": output / "app.yaml", "--models": output / "models", "--docs": output / "models/model/docs"}
    command = ["monai-deploy", "package", output / "app", *(part for pair in options.items() for part in pair)]
    return f"To build it, with Docker:\n{shlex.join(map(str, command))} --platform x86_64 --tag {name}:{__version__}"
