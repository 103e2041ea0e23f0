"""Make the manifest of a CDD-CESM download."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from monai_breast.data.outputs import require_new_file


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("download", type=Path, help="the folder that holds the images, at any depth")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the manifest to write, a new CSV file")
    parser.add_argument("--workbook", type=Path, help="the annotations, if they are not in that folder")
    parser.add_argument("--low-energy", action="store_true", help="take those images instead of the recombined ones")


def run(options: Namespace) -> None:
    from monai_breast.data.cdd_cesm import convert, write_manifest

    require_new_file(options.output, ".csv")
    found = convert(options.download, workbook=options.workbook, low_energy=options.low_energy)
    write_manifest(options.output, found.rows)
    labels = ", ".join(f"{count} {label}" for label, count in Counter(row["label"] for row in found.rows).most_common())
    patients = len({row["patient_id"] for row in found.rows})
    print(f"{options.output}: {len(found.rows)} images of {patients} patients ({labels}).")
    print(f"Images are from {found.images}, and labels from {found.workbook}.")
    if found.without_image:
        print(f"{found.without_image} of its rows have no image there.")
    for folder in found.other_folders:
        print(f"Not used: {folder}")
