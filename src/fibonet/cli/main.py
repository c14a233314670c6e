"""`fibonet` and `python -m fibonet`. Each command imports its own libraries, so that help is quick."""

import argparse
import ctypes
import logging
import platform
import sys
from collections.abc import Sequence

import fibonet
from fibonet.cli.parser import build_parser
from fibonet.errors import FibonetError
from fibonet.kinds import RunKind, kind_of, resolve

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_RUN_NETWORKS = {"sweep", "validate", "test", "predict", "embed", "gradcam"}
_YAML = (".yaml", ".yml")


def main(arguments: Sequence[str] | None = None) -> int:
    log, handler = logging.getLogger("fibonet"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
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


def keep_freed_memory() -> None:
    """Stop glibc from handing each large activation back to the kernel, to be faulted in at the next step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def _dispatch(arguments: list[str]) -> None:
    command = arguments[0] if arguments else ""
    kind = kind_of(command)
    if command in _RUN_NETWORKS or (kind and kind.runs_networks):
        keep_freed_memory()
    if kind:
        _run(kind, arguments[1:])
    elif command == "sweep":
        _sweep(*build_parser().parse_known_args(arguments))
    else:
        parsed = build_parser().parse_args(arguments)
        _HANDLERS[parsed.command](parsed)


def _run(kind: RunKind, arguments: list[str]) -> None:
    from fibonet.cli.summary import print_result

    config = resolve(kind.config)(arguments)
    print_result(resolve(kind.run)(config))


def _descriptors(parsed: argparse.Namespace) -> None:
    cases = fibonet.descriptors(parsed.root, parsed.output, parsed.labels, parsed.grades)
    print(f"Described {len(cases.names)} cases in {parsed.output}")


def _score(parsed: argparse.Namespace) -> None:
    from fibonet.cli.summary import print_result
    from fibonet.data.manifests.class_names import parse_class_map

    command = fibonet.test if parsed.command == "test" else fibonet.validate
    class_map = parse_class_map(parsed.class_map) if parsed.class_map else None
    run, patients = parsed.run or parsed.ckpt_path, (parsed.patient_pattern, parsed.patient_folders)
    reading = parsed.table, parsed.label_column, parsed.site_pattern
    print_result(command(run, parsed.root, parsed.output, class_map, *patients, parsed.accelerator, *reading))


def _predict(parsed: argparse.Namespace) -> None:
    predictions = fibonet.predict(
        parsed.run, parsed.inputs, parsed.output, parsed.accelerator, parsed.outlines
    )
    if parsed.outlines:
        # Not among the rows, which a script may read.
        print(f"Outlines: {parsed.outlines}", file=sys.stdout if parsed.output else sys.stderr)
    if parsed.output:
        print(f"Classified {len(predictions.paths)} inputs into {parsed.output}")
        return
    confidences, lacks_tumour = predictions.probabilities.max(axis=1), predictions.lack_their_tumour
    for row, (path, label) in enumerate(zip(predictions.paths, predictions.predicted, strict=True)):
        fields = [path, label, f"{confidences[row]:.3f}"]
        if predictions.unfamiliar and predictions.unfamiliar[row]:
            fields.append("unfamiliar")
        if lacks_tumour[row]:
            fields.append("no tumour found")
        print("\t".join(fields))


def _embed(parsed: argparse.Namespace) -> None:
    count, width = fibonet.embed(parsed.run, parsed.inputs, parsed.output, parsed.accelerator).vectors.shape
    print(f"Wrote {width} features of {count} scans to {parsed.output}")


def _audit(parsed: argparse.Namespace) -> None:
    from fibonet.auditing.findings import in_sentences
    from fibonet.tables import one_line

    patients = parsed.patient_pattern, parsed.patient_folders
    reading = parsed.table, parsed.label_column, parsed.site_pattern
    findings = fibonet.audit(parsed.root, parsed.output, parsed.against, *patients, parsed.name, *reading)
    print(*map(one_line, in_sentences(findings)), sep="\n")
    if parsed.output:
        print(f"Files: {parsed.output} (open report.html)")
    else:
        print("Files: none written; --output DIR saves the groups, the findings and the contact sheets")


def _compare(parsed: argparse.Namespace) -> None:
    from fibonet.evaluation.wording import FORMATS

    comparison = fibonet.compare(parsed.runs, parsed.output)
    tables = [comparison.table]
    # A second table would spoil the CSV.
    if comparison.differences and parsed.format != "csv":
        tables.append(comparison.differences)
    print(*map(FORMATS[parsed.format], tables), sep="\n\n")
    stream = sys.stdout if parsed.format == "text" else sys.stderr
    for note in comparison.notes:
        print(note, file=stream)
    if parsed.output:
        print(f"Files: {parsed.output}", file=stream)


def _gradcam(parsed: argparse.Namespace) -> None:
    from fibonet.cli.summary import print_explanation

    options = {name: value for name, value in vars(parsed).items() if name != "command"}
    print_explanation(fibonet.gradcam(**options))


def _sweep(parsed: argparse.Namespace, arguments: list[str]) -> None:
    from fibonet.cli.summary import print_sweep
    from fibonet.workflows.sweep import run_sweep

    if arguments and arguments[-1].endswith(_YAML) and not parsed.file.endswith(_YAML):
        raise FibonetError("Give the sweep file first, and the settings after it.")
    print_sweep(run_sweep(parsed.file, parsed.count, parsed.output, arguments))


def _export(parsed: argparse.Namespace) -> None:
    print(f"Wrote {fibonet.export(parsed.run, parsed.output)}")


def _configs(parsed: argparse.Namespace) -> None:
    from fibonet.config.files import configs

    print(*configs(parsed.output), sep="\n")
    if parsed.output:
        print(f"Copied to {parsed.output}")


_HANDLERS = {
    "export": _export,
    "configs": _configs,
    "descriptors": _descriptors,
    "validate": _score,
    "test": _score,
    "predict": _predict,
    "embed": _embed,
    "audit": _audit,
    "compare": _compare,
    "gradcam": _gradcam,
}
