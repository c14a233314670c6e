"""`fibonet` and `python -m fibonet`. Each command imports its own libraries, so that help is quick."""

import argparse
import ctypes
import logging
import platform
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fibonet.cli.parser import build_parser
from fibonet.errors import FibonetError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_RUN_NETWORKS = {"fit", "ensemble", "sweep", "validate", "test", "predict", "gradcam"}


def keep_freed_memory() -> None:
    """Stop glibc from handing each large activation back to the kernel, to be faulted in at the next step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


if TYPE_CHECKING:
    from fibonet.evaluation.results import Result


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    log, handler = logging.getLogger("fibonet"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    if arguments and arguments[0] in _RUN_NETWORKS:
        keep_freed_memory()
    try:
        if arguments and arguments[0] in _WITH_OWN_PARSER:
            from fibonet.cli.summary import print_result

            print_result(_WITH_OWN_PARSER[arguments[0]](arguments[1:]))
        elif arguments[:1] == ["sweep"]:
            _sweep(*build_parser().parse_known_args(arguments))
        else:
            parsed = build_parser().parse_args(arguments)
            _HANDLERS[parsed.command](parsed)
    except FibonetError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}. Check permissions and free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
    return 0


def _fit(arguments: list[str]) -> Result:
    from fibonet.config.fit import FitConfig
    from fibonet.workflows.fit import run_fit

    return run_fit(FitConfig(arguments))


def _ensemble(arguments: list[str]) -> Result:
    from fibonet.config.ensemble import EnsembleConfig
    from fibonet.workflows.ensemble import run_ensemble

    return run_ensemble(EnsembleConfig(arguments))


def _grade(arguments: list[str]) -> Result:
    from fibonet.config.grade import GradeConfig
    from fibonet.workflows.grade import run_grade

    return run_grade(GradeConfig(arguments))


def _descriptors(parsed: argparse.Namespace) -> None:
    from fibonet.workflows.descriptors import descriptors

    cases = descriptors(parsed.root, parsed.output, parsed.labels, parsed.grades)
    print(f"Described {len(cases.names)} cases in {parsed.output}")


def _score(parsed: argparse.Namespace) -> None:
    from fibonet.cli.summary import print_result
    from fibonet.data.manifests.class_names import parse_class_map
    from fibonet.workflows import score

    command = score.test if parsed.command == "test" else score.validate
    class_map = parse_class_map(parsed.class_map) if parsed.class_map else None
    run, patients = parsed.run or parsed.ckpt_path, (parsed.patient_pattern, parsed.patient_folders)
    print_result(command(run, parsed.root, parsed.output, class_map, *patients, parsed.accelerator))


def _predict(parsed: argparse.Namespace) -> None:
    from fibonet.workflows.predict import predict

    predictions = predict(parsed.run, parsed.inputs, parsed.output, parsed.accelerator)
    if parsed.output:
        print(f"Classified {len(predictions.paths)} inputs into {parsed.output}")
        return
    confidences = predictions.probabilities.max(axis=1)
    for row, (path, label) in enumerate(zip(predictions.paths, predictions.predicted, strict=True)):
        mark = "\tunfamiliar" if predictions.unfamiliar and predictions.unfamiliar[row] else ""
        print(f"{path}\t{label}\t{confidences[row]:.3f}{mark}")


def _audit(parsed: argparse.Namespace) -> None:
    from fibonet.auditing.findings import in_sentences
    from fibonet.tables import one_line
    from fibonet.workflows.audit import audit

    patients = parsed.patient_pattern, parsed.patient_folders
    findings = audit(parsed.root, parsed.output, parsed.against, *patients, parsed.name)
    print(*map(one_line, in_sentences(findings)), sep="\n")
    if parsed.output:
        print(f"Files: {parsed.output} (open report.html)")
    else:
        print("Files: none written; --output DIR saves the groups, the findings and the contact sheets")


def _compare(parsed: argparse.Namespace) -> None:
    from fibonet.evaluation import wording as typesetting
    from fibonet.workflows.compare import compare

    comparison = compare(parsed.runs, parsed.output)
    # A second table would spoil the CSV.
    tables = [comparison.table] + [comparison.differences] * (parsed.format != "csv")
    print(*(typesetting.FORMATS[parsed.format](rows) for rows in tables if rows), sep="\n\n")
    for note in comparison.notes + [f"Files: {parsed.output}"] * bool(parsed.output):
        print(note, file=sys.stdout if parsed.format == "text" else sys.stderr)


def _gradcam(parsed: argparse.Namespace) -> None:
    from fibonet.cli.summary import print_explanation
    from fibonet.workflows.gradcam import gradcam

    print_explanation(gradcam(**{name: value for name, value in vars(parsed).items() if name != "command"}))


def _sweep(parsed: argparse.Namespace, arguments: list[str]) -> None:
    from fibonet.cli.summary import print_sweep
    from fibonet.workflows.sweep import run_sweep

    if (
        arguments[-1:]
        and arguments[-1].endswith((".yaml", ".yml"))
        and not parsed.file.endswith((".yaml", ".yml"))
    ):
        raise FibonetError("Give the sweep file first, and the settings after it.")
    print_sweep(run_sweep(parsed.file, parsed.count, parsed.output, arguments))


def _export(parsed: argparse.Namespace) -> None:
    from fibonet.workflows.export import export

    print(f"Wrote {export(parsed.run, parsed.output)}")


def _configs(parsed: argparse.Namespace) -> None:
    from fibonet.config.files import configs

    print(*configs(parsed.output), *[f"Copied to {parsed.output}"] * bool(parsed.output), sep="\n")


_WITH_OWN_PARSER = {"fit": _fit, "ensemble": _ensemble, "grade": _grade}
_HANDLERS = {
    "export": _export,
    "configs": _configs,
    "descriptors": _descriptors,
    "validate": _score,
    "test": _score,
    "predict": _predict,
    "audit": _audit,
    "compare": _compare,
    "gradcam": _gradcam,
}
