"""A methods paragraph for a paper. Each clause rests on an entry of `metrics.json`, or is left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fibonet.data.manifests.catalogue import english_names
from fibonet.data.preprocessing import CLIPPED_SHARE
from fibonet.evaluation.flow import REASONS
from fibonet.evaluation.metrics import RESAMPLES

Plain = Mapping[str, Any]
Sentences = Iterator[str]

SET_NAMES = {"train": "training", "val": "validation", "test": "test"}
_MOST_NAMES = 8
_OPTIMISERS = {"adamw": "AdamW", "muon": "Muon for the convolutions that suit it and AdamW for other weights"}
_MERITS = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "macro AUC"}
_LOSSES = {
    "plain": "cross-entropy",
    "weighted": "cross-entropy, weighted inversely to class size",
    "balanced": "cross-entropy, weighted inversely to class size",
    "focal": "focal loss (exponent {focal_gamma:g}), weighted inversely to class size",
}
_SCHEDULES = {
    "warmup_linear": "rise to {lr:g} over the first {warmup:.0%} of the steps, and then to fall linearly",
    "paper": "{lr:g} for 13 epochs, and to fall by a tenth in each later one",
    "constant": "a constant {lr:g}",
}
_LIBRARIES = {
    "network": {"torch": "PyTorch", "lightning": "Lightning"},
    "deep_features": {"torch": "PyTorch", "scikit-learn": "scikit-learn"},
    "sso_svd": {"scikit-learn": "scikit-learn"},
    "grader": {"scikit-learn": "scikit-learn"},
}


def methods_paragraph(metrics: Plain) -> str:
    facts, unit = metrics["facts"], unit_of(metrics)
    model, sentences = facts.get("model"), list[str]()
    if "data" in facts:
        sentences += _data("The data set", facts["data"], unit)
        sentences += (
            _grader_folds(facts["split"]) if unit == "case" else _split(facts["split"], facts["data"])
        )
    if model:
        sentences += _MODELS[model["kind"]](model, facts)
    if "scored_data" in facts:
        is_external = metrics["split"]["kind"] == "other"
        subject = "The external data set" if is_external else "The data set"
        sentences += _data(subject, facts["scored_data"], unit)
    sentences += _scoring(metrics)
    return " ".join([*sentences, *_software(metrics)])


def unit_of(metrics: Plain) -> str:
    return "case" if any(metrics.get(part, {}).get("unit") == "cases" for part in SET_NAMES) else "image"


def _data(subject: str, data: Plain, unit: str) -> Sentences:
    flow, name = data["flow"], f" ({data['name']})" if data["name"] else ""
    noun = f"synthetic {unit}" if data["synthetic"] else unit
    sites = f" from {_counted(data['sites'], 'site')}" if data["sites"] else ""
    passed = _joined(f"{count:,} {what}" for what, count in flow["passed_over"].items())
    besides = f", not counting {passed}" if passed else ""
    yield f"{subject}{name} held {_scans(flow['found'], noun)}{sites}{besides}."
    if data["slices"]:
        yield data["slices"]
    names, sizes = english_names(list(flow["classes"])), flow["classes"].values()
    classes = _counted(len(names), "class", "classes")
    if len(names) <= _MOST_NAMES:
        classes += f": {_joined(f'{name} ({size:,})' for name, size in zip(names, sizes, strict=True))}"
    if flow["excluded"]:
        reasons = _joined(f"{count['scans']:,} {REASONS[why]}" for why, count in flow["excluded"].items())
        yield f"Excluding {reasons} left {_scans(flow['used'], unit)}, in {classes}."
    else:
        yield f"None of these was excluded, and they fell into {classes}."


def _split(split: Plain, data: Plain) -> Sentences:
    kind, flow, folds, repeats = split["kind"], data["flow"], split["folds"], split["repeats"]
    seed, has_folds = _seeds(split["seed"], repeats), bool(folds) or kind == "sites"
    if kind == "all":
        yield "Every image that remained was used for training."
        return
    if kind == "file":
        yield "The training, validation and test sets were those of a stored split."
    elif has_folds:
        design = "leave-one-site-out" if kind == "sites" else f"stratified {folds}-fold"
        which = f"Fold {split['fold']} of a {design}" if split["fold"] else design.capitalize()
        yield (
            f"{which} cross-validation was run{_times(repeats)} ({seed}), with the images outside the test "
            "fold divided into a training and a validation set."
        )
    elif kind == "given" and split["has_own_validation_set"]:
        yield "The data set's own training, validation and test sets were kept."
    elif kind == "given" or (kind == "grouped" and split["has_own_validation_set"]):
        kept, drawn = ("test", "validation") if kind == "given" else ("validation", "test")
        yield f"The data set's own {kept} set was kept, and a {drawn} set drawn{_times(repeats)} ({seed})."
    else:
        dealt = "Single images" if kind == "random" else "Groups of related images"
        yield f"{dealt} were divided{_times(repeats)} at random into sets, stratified by class ({seed})."
    if repeats == 1 and (split["fold"] or not has_folds):
        sets = (f"the {SET_NAMES[part]} set had {_scans(n, 'image')}" for part, n in flow["parts"].items())
        yield f"{_joined(sets).capitalize()}."
    yield from _relatives(split, flow)


def _relatives(split: Plain, flow: Plain) -> Sentences:
    if split["kind"] == "random" or split["related_to_training"]:
        in_all = (
            ", summed over the runs,"
            if split["repeats"] > 1 or (split["folds"] and not split["fold"])
            else ""
        )
        yield (
            f"Related images were not kept together: {_counted(split['related_to_training'], 'test image')}"
            f"{in_all} had a copy, a neighbouring slice or their patient in training."
        )
        return
    # A stored split is only known to keep its test set apart.
    apart = "training and test" if split["kind"] == "file" else "two sets"
    if not flow["without_patient"]:
        yield f"No patient, and no image with its detected copies, was divided between {apart}."
        return
    unknown = f" for {_counted(flow['without_patient'], 'image')}" if flow["used"]["patients"] else ""
    yield (
        f"No group of detected copies and neighbouring slices was divided between {apart}, but patients were "
        f"not known{unknown}, so one patient may be in several sets."
    )


def _grader_folds(split: Plain) -> Sentences:
    if split["kind"] == "sites":
        yield "Leave-one-site-out cross-validation was run."
    else:
        yield (
            f"Stratified {split['folds']}-fold cross-validation was run{_times(split['repeats'])} "
            f"({_seeds(split['seed'], split['repeats'])}), with the cases of a known patient in one fold."
        )


def _preparation(entries: Sequence[Plain]) -> Sentences:
    sizes = _joined((f"{size} × {size}" for size in sorted({entry["size"] for entry in entries})), "or")
    crops = {entry.get("crop", False) for entry in entries}
    crop = f"cropped to the head{' for some extractors' if False in crops else ''}, " if True in crops else ""
    low = 100 * CLIPPED_SHARE
    yield (
        f"Each image was {crop}resized to {sizes} pixels and stretched between its intensity percentiles "
        f"{low:g} and {100 - low:g}."
    )
    kept = {tuple(entry.get("sequences", ())) for entry in entries}
    if len(kept) == 1 and (names := kept.pop()):
        if len(names) == 1:
            yield f"Only the channel {names[0]} was used."
        else:
            yield f"The channels {_joined(names)} were kept as sequences, and each was stretched by itself."
            yield "The mean of the others stood in for any blank channel."


def _network(model: Plain, facts: Plain) -> Sentences:
    yield from _preparation(model["preprocessing"])
    backbone, runs = model["backbone"], model["runs"]
    name = backbone["name"] if backbone else model["network"].replace("Fibonacci", "Fibonacci-Net")
    start = ""
    if model["init"]:
        start = f", starting from the weights of an earlier run ({model['init']})"
    elif backbone:
        start = f", starting from {'pretrained' if backbone['pretrained'] else 'random'} weights"
    frozen = " Its backbone was frozen." if backbone and backbone["frozen"] else ""
    yield (
        f"The network, {name} ({_span(model['parameters'])} parameters in all), was trained"
        f"{f' in each of {runs} runs' if runs > 1 else ''} for {_span(model['epochs'])} "
        f"epoch{'s' if max(model['epochs']) > 1 else ''} with a batch size of {model['batch_size']}{start} "
        f"({_seeds(model['seed'], facts['split']['repeats'])}).{frozen}"
    )
    yield from _guidance(model, facts)
    yield from _recipe(model)
    yield from _finishing(model)


def _guidance(model: Plain, facts: Plain) -> Sentences:
    """What the network learnt from, beside the labels."""
    if locators := model["locators"]:
        where = f"In {locators} of the runs, the network" if locators < model["runs"] else "It"
        yield (
            f"{where} had a locator, which learnt to outline the tumour from masks, with cross-entropy and "
            "Dice loss, and the classifier pooled its features there."
        )
        if finder := model["finder"]:
            which = "fibonet's pretrained finder" if finder == "shipped" else f"an earlier run ({finder})"
            yield f"Training images of a tumour class that had no mask were given to {which} to outline."
        has_context = "context" in facts["data"]["flow"]["excluded"] and facts["split"]["kind"] != "random"
        if has_context and not model["teacher"]:
            yield "The training patients' slices with an empty mask taught the locator, but not the class."
    if (teacher := model["teacher"]) and teacher["teaches"]:
        yield f"It also learnt the {_joined(teacher['teaches'])} of a teacher model ({teacher['name']})."
    if model["factors"]:
        yield "The last word of each class name was learnt apart from the rest."


def _recipe(model: Plain) -> Sentences:
    recipe, smoothing = model["recipe"], model["recipe"]["label_smoothing"]
    smoothed = f", with label smoothing of {smoothing:g}" if smoothing else ""
    yield f"The classification loss was {_LOSSES[recipe['loss']].format_map(recipe)}{smoothed}."
    if own := model["own_optimizer"]:
        yield f"The optimiser was {_with_arguments(own)}."
    else:
        name, decay = _OPTIMISERS[recipe["optimizer"]], recipe["weight_decay"]
        yield f"The optimiser was {name}, with a weight decay of {decay:g}."
    rate = own["arguments"].get("lr") if own else recipe["lr"]
    if scheduler := model["own_scheduler"]:
        start = f", from a base of {rate:g}" if rate else ""
        yield f"The learning rate followed {_with_arguments(scheduler)}{start}."
    elif rate:
        course = _SCHEDULES[recipe["schedule"]].format(lr=rate, warmup=recipe["warmup"])
        yield f"The learning rate was set to {course}."
    if further := [*(f"{key} {value}" for key, value in model["trainer"].items()), *model["callbacks"]]:
        yield f"Lightning's trainer also had {_joined(further)}."
    if names := model["augmentations"]:
        yield f"Training images were augmented with albumentations' {_joined(names)}."
        if any(len(entry.get("sequences", ())) > 1 for entry in model["preprocessing"]):
            yield "Each sequence also had a random gain and gamma, and some images lost sequences at random."
    else:
        yield "No augmentation transform was applied."


def _finishing(model: Plain) -> Sentences:
    if merit := model["best_by"]:
        measure = f"sum of validation {_MERITS[merit]} and Dice"
        measure = measure if model["best_by_dice"] else f"validation {_MERITS[merit]}"
        yield f"The epoch with the highest {measure} was kept (epoch {_span(model['kept_epochs'])})."
    else:
        yield "The last epoch was kept."
    if model["flip_average"]:
        yield "Predictions averaged the logits of each image and its mirror image."
    if model["calibrated"]:
        yield "Probabilities were calibrated by temperature scaling on the validation set."
    else:
        yield "Probabilities were not calibrated."


def _deep_features(model: Plain, facts: Plain) -> Sentences:
    yield from _preparation(model["preprocessing"])
    extractors, count = model["extractors"], model["untrained_extractors"]
    untrained = f", of which {count} had random weights," if count else ""
    yield (
        f"Features from {_counted(len(extractors), 'fixed network')} ({_joined(extractors)}){untrained} were "
        f"given to {_counted(len(model['classifiers']), 'kind')} of classifier "
        f"({_joined(model['classifiers'])}; {_seeds(model['seed'], facts['split']['repeats'])})."
    )
    chosen = list(dict.fromkeys(model["chosen"]))
    outcome = chosen[0] if len(chosen) == 1 else f"{len(chosen)} different models were chosen"
    among = f", among {_span(model['candidates'])} candidates" if max(model["candidates"]) > 1 else ""
    each = " of each run" if model["runs"] > 1 else ""
    yield f"The model{each} was chosen and calibrated on the validation set{among} ({outcome})."
    yield from _ensemble_fitting(model)


def _regions(model: Plain, facts: Plain) -> Sentences:
    yield from _preparation(model["preprocessing"])
    regions = model["regions"]
    solver = "an exact search" if regions["solver"] == "exact" else "social spider optimisation"
    yield (
        f"It was divided into {regions['count']} regions by thresholds for the highest Tsallis entropy "
        f"(q = {regions['q']:g}), found by {solver}. The region maps were reduced by a singular value "
        f"decomposition that kept {100 * regions['energy']:g}% of their energy, and classified by a majority "
        "vote of a linear support vector machine, Gaussian naive Bayes and three nearest neighbours "
        f"({_seeds(model['seed'], facts['split']['repeats'])})."
    )
    yield "The vote was calibrated on the validation set."
    yield from _ensemble_fitting(model)


def _ensemble_fitting(model: Plain) -> Sentences:
    if copies := model["copies"]:
        yield f"Each training image was also used in {_counted(copies, 'turned or flipped version')}."
    if model["refit"]:
        yield "For the test, the model was fitted again on the training and validation sets together."


def _grader(model: Plain, _: Plain) -> Sentences:
    opening = "Each case was described by eight features of its tumour segmentation, and graded by"
    # Earlier runs do not name theirs.
    if (grader := model.get("grader", "el_apmc")) == "el_apmc":
        yield (
            f"{opening} EL-APMC, an ensemble of {model['discriminants']} linear discriminants on random "
            f"subsets of the cases and features (seed {model['seed']})."
        )
    else:
        yield f"{opening} ridge logistic regression on their standardised inverse hyperbolic sines."
        yield (
            "The scale of that transform and the penalty minimised the log loss of a stratified "
            f"cross-validation within each training set (seed {model['seed']})."
        )
    if grader == "balanced_logistic":
        yield "The probabilities were shifted to those of equally common grades."
    if rivals := model["rivals"]:
        yield f"It was compared with {_counted(rivals, 'other classifier')} on the same folds."
    yield "The stored grader was then fitted on all the cases."


_MODELS = {"network": _network, "deep_features": _deep_features, "sso_svd": _regions, "grader": _grader}


def _scoring(metrics: Plain) -> Sentences:
    if not (part := next((part for part in ("test", "val") if part in metrics), None)):
        yield "No image was held out, so the model has no score."
        return
    scores, model = metrics[part], metrics["facts"].get("model") or {}
    scored = _counted(scores["images"], unit_of(metrics))
    if metrics["split"]["kind"] == "other":
        who = (
            f"the mean probabilities of the {model['runs']} runs" if model.get("runs", 1) > 1 else "the model"
        )
        yield f"Scores are those of {who} on these {scored}, without further training."
    elif "series" in metrics or "grading" in metrics:
        yield f"Scores pool {scores['predictions']:,} held-out {SET_NAMES[part]} predictions of {scored}."
    else:
        yield f"Scores are those of the {SET_NAMES[part]} set's {scored}."
    if part == "val" and metrics["split"]["kind"] != "other":
        yield "They are not test scores, and any choice made on the validation set flatters them."
    if (patients := scores.get("patients")) and "pooling" in patients:
        context = ", including those that are no examples of a class" if scores.get("context") else ""
        parts = "cases" if unit_of(metrics) == "case" else "slices"
        yield f"A patient's answer came from their scored {parts}{context}, as {patients['pooling']}."
    if scores["groups"] > 1:
        yield (
            f"The 95% intervals are percentiles of {RESAMPLES:,} bootstrap resamples of whole groups of "
            f"related {unit_of(metrics)}s ({scores['groups']:,} groups); an accuracy, "
            "sensitivity or specificity of 0 or 1 has an exact binomial interval."
        )


def _software(metrics: Plain) -> Sentences:
    facts, scorer = metrics["facts"], metrics["versions"]["fibonet"]
    if software := facts.get("software"):
        names = {"Python": "Python"} | _LIBRARIES.get((facts["model"] or {}).get("kind", ""), {})
        used = _joined(f"{name} {software[key]}" for key, name in names.items())
        yield f"The software was fibonet {software['fibonet']}, with {used}."
    if not software or software["fibonet"] != scorer:
        yield f"The scores were computed with fibonet {scorer}."


def _scans(count: Plain, noun: str) -> str:
    patients = f" of {_counted(count['patients'], 'patient')}" if count["patients"] else ""
    return _counted(count["scans"], noun) + patients


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def _span(values: Sequence[int]) -> str:
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)}))


def _times(repeats: int) -> str:
    return f" {repeats} times" if repeats > 1 else ""


def _seeds(first: int, repeats: int) -> str:
    """Each repeat takes the next seed."""
    return f"seeds {first} to {(first + repeats - 1) % 2**32}" if repeats > 1 else f"seed {first}"


def _with_arguments(entry: Plain) -> str:
    arguments = ", ".join(f"{key} {value:g}" for key, value in entry["arguments"].items())
    return f"{entry['name']} ({arguments})" if arguments else entry["name"]


def _joined(phrases: Iterable[str], word: str = "and") -> str:
    *first, last = list(phrases) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last
