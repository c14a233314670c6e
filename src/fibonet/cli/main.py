"""`fibonet` and `python -m fibonet`. Each command imports its own libraries, so that help is quick."""

import argparse
import logging
import sys
from collections.abc import Sequence

from fibonet import __version__
from fibonet.errors import FibonetError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    log, handler = logging.getLogger("fibonet"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if arguments[:1] == ["fit"]:
            _fit(arguments[1:])
        else:
            parsed = _build_parser().parse_args(arguments)
            parsed.handler(parsed)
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


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fibonet", description="Classify brain-tumour MRI. For research, not diagnosis."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("fit", help="train a network, then score it")
    for name, part in (("validate", "validation"), ("test", "test")):
        command = commands.add_parser(name, help=f"score a run on its {part} set, or on other data")
        run = command.add_mutually_exclusive_group(required=True)
        run.add_argument("run", nargs="?", metavar="RUN", help="a run folder or a checkpoint")
        run.add_argument("--ckpt_path", metavar="FILE", help="a checkpoint, in place of RUN")
        command.add_argument("--data.root", dest="root", metavar="PATH", help="moved or other data")
        command.add_argument(
            "--output", metavar="DIR", help="a new folder for scores, predictions and report"
        )
        command.set_defaults(handler=_score)
    command = commands.add_parser("predict", help="classify files or folders")
    command.add_argument("run", metavar="RUN", help="a run folder or a checkpoint")
    command.add_argument("inputs", nargs="+", metavar="INPUT", help="image files or folders")
    command.add_argument(
        "--output", metavar="FILE.csv", help="the table to write; without it, rows are printed"
    )
    command.set_defaults(handler=_predict)
    return parser


def _fit(arguments: list[str]) -> None:
    from fibonet.cli.summary import print_result
    from fibonet.workflows.fit import run_fit
    from fibonet.workflows.fit_config import FitConfig

    print_result(run_fit(FitConfig(arguments)))


def _score(parsed: argparse.Namespace) -> None:
    from fibonet.cli.summary import print_result
    from fibonet.workflows import score

    command = score.test if parsed.command == "test" else score.validate
    print_result(command(parsed.run or parsed.ckpt_path, parsed.root, parsed.output))


def _predict(parsed: argparse.Namespace) -> None:
    from fibonet.workflows.predict import predict

    predictions = predict(parsed.run, parsed.inputs, parsed.output)
    if parsed.output:
        print(f"Classified {len(predictions.paths)} images into {parsed.output}")
        return
    confidences = predictions.probabilities.max(axis=1)
    for path, label, confidence in zip(predictions.paths, predictions.predicted, confidences, strict=True):
        print(f"{path}\t{label}\t{confidence:.3f}")
