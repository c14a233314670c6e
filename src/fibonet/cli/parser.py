"""The commands and their flags. Each kind of run has its own parser, which loads slowly."""

import argparse

from fibonet import __version__
from fibonet.explain.methods import DEFAULT_METHOD, METHODS
from fibonet.kinds import KINDS

_RUN = "a run folder or a checkpoint"
_INPUTS = "images, DICOM files, volumes, folders or zip archives"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fibonet", description="Classify brain-tumour MRI. For research, not diagnosis."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for kind in KINDS:
        commands.add_parser(kind.command, help=kind.help)
    for name, part in (("validate", "validation"), ("test", "test")):
        command = commands.add_parser(name, help=f"score a run on its {part} set, or on other data")
        run = command.add_mutually_exclusive_group(required=True)
        run.add_argument("run", nargs="?", metavar="RUN", help=_RUN)
        run.add_argument("--ckpt_path", metavar="FILE", help="a checkpoint, in place of RUN")
        add = command.add_argument
        add("--data.root", dest="root", metavar="PATH", help="moved or other data")
        add("--data.class_map", dest="class_map", metavar="A=B,...", help="its classes as the model's")
        _add_reading_flags(command)
        add("--output", metavar="DIR", help="a new folder for scores, predictions and report")
        _add_accelerator_flag(command)

    command = commands.add_parser("predict", help="classify files or folders")
    add = command.add_argument
    add("run", metavar="RUN", help=f"{_RUN}, or an exported file")
    add("inputs", nargs="+", metavar="INPUT", help=_INPUTS)
    add("--output", metavar="FILE.csv", help="the table to write; without it, rows are printed")
    add("--outlines", metavar="DIR", help="a folder for a mask of the tumour in each input")
    _add_accelerator_flag(command)

    command = commands.add_parser("embed", help="write a run's features of each scan")
    add = command.add_argument
    add("run", metavar="RUN", help=_RUN)
    add("inputs", nargs="+", metavar="INPUT", help=_INPUTS)
    add("--output", required=True, metavar="FILE", help="a new .csv, .npz or .npy file")
    _add_accelerator_flag(command)

    command = commands.add_parser(
        "audit", help="find copies, label conflicts, groups and shortcuts in a data set"
    )
    add = command.add_argument
    add("root", metavar="PATH", help="a folder of scans, a table of them, or a table of features")
    add("--against", action="append", default=[], metavar="PATH", help="a second set to check for overlap")
    add("--data.name", dest="name", metavar="NAME", help="brain-15 merges the sequences of the 44 folders")
    _add_reading_flags(command)
    add("--output", metavar="DIR", help="a new folder for groups.csv, audit.json and report.html")

    add = commands.add_parser("compare", help="put runs in one table, with paired differences").add_argument
    add("runs", nargs="+", metavar="RUN", help="finished run folders")
    add("--format", choices=["text", "csv", "markdown", "latex"], default="text", help="how to print it")
    add("--output", metavar="DIR", help="a new folder for the tables in every format, and the figures")

    command = commands.add_parser("gradcam", help="draw where networks look, and score that on masks")
    add = command.add_argument
    add("runs", nargs="+", metavar="RUN", help=f"{_RUN}; several stand side by side")
    add(
        "--input",
        dest="inputs",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="image files, folders or a manifest; without it, the runs' held-out scans",
    )
    add("--output", required=True, metavar="DIR", help="a new folder for the figures")
    add("--class", dest="target", metavar="NAME", help="the class to explain; by default the predicted one")
    add("--method", default=DEFAULT_METHOD, help=f"{', '.join(METHODS)} (default: %(default)s)")
    add("--layer", metavar="NAME", help="the module to read; by default the network's own choice")
    add("--part", choices=["val", "test"], help="the held-out set; by default test, once that is scored")
    add("--data.root", dest="root", metavar="PATH", help="the runs' data, if it has moved")
    add("--count", type=int, default=6, metavar="N", help="scans in each gallery (default: %(default)s)")
    add("--colormap", default="turbo", metavar="NAME", help="a matplotlib colour map (default: %(default)s)")
    add("--arrays", action="store_true", help="also save each raw map as a NumPy array")
    _add_accelerator_flag(command)

    add = commands.add_parser(
        "sweep",
        help="run a W&B sweep file here, with no account",
        epilog="Further flags, after FILE, are settings of `fit` for every trial, such as --data.root PATH.",
        allow_abbrev=False,
    ).add_argument
    add("file", metavar="FILE", help="a W&B sweep file")
    add(
        "--count",
        type=int,
        metavar="N",
        help="trials in all; by default the file's run_cap, or its whole grid",
    )
    add("--output", metavar="DIR", help="the sweep's folder; an interrupted sweep continues in it")

    add = commands.add_parser(
        "descriptors", help="write the eight features of BraTS label volumes"
    ).add_argument
    add("root", metavar="PATH", help="a folder of BraTS cases, or one label volume")
    add("--output", required=True, metavar="FILE.csv", help="the table to write")
    add("--labels", metavar="NAME", help="the volumes' label numbers: a BraTS year, ped2024 or decathlon")
    add("--grades", metavar="FILE.csv", help="a table of case and grade")

    add = commands.add_parser(
        "export", help="write a network as one ONNX file, which `predict` takes"
    ).add_argument
    add("run", metavar="RUN", help=_RUN)
    add("--output", metavar="FILE.onnx", help="by default model.onnx in the run folder")

    add = commands.add_parser("configs", help="list the configs that come with fibonet").add_argument
    add("--output", metavar="DIR", help="a new folder for copies to edit")
    return parser


def _add_accelerator_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--accelerator",
        "--trainer.accelerator",
        default="auto",
        metavar="NAME",
        help="cpu, gpu, cuda:N or mps; by default the GPU, if there is one",
    )


def _add_reading_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data.table", dest="table", metavar="FILE", help="a table of the scans' labels; or none")
    add("--data.label_column", dest="label_column", metavar="NAME", help="the table's column of labels")
    add("--data.patient_pattern", dest="patient_pattern", metavar="REGEX", help="the patient in a file name")
    add("--data.site_pattern", dest="site_pattern", metavar="REGEX", help="the site in a scan's path")
    add(
        "--data.patient_folders",
        dest="patient_folders",
        type=_truth,
        metavar="true|false",
        help="whether the subfolders of a class are patients",
    )


def _truth(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError("write true or false")
    return word.lower() == "true"
