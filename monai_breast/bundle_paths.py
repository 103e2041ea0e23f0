"""Where the bundles are installed."""

from pathlib import Path

from monai_breast.errors import InputError, suggest


def bundle_path(name: str) -> Path:
    """The folder of a bundle: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    root = package / "bundles" if (package / "bundles").is_dir() else package.parent / "bundles"
    bundles = {config.parents[1].name: config.parents[1] for config in root.glob("*/configs/train.json")}
    if name not in bundles:
        raise InputError(f"There is no bundle {name!r}. {suggest(name, bundles)}")
    return bundles[name]
