from fibonet.evaluation.report import render_report


def test_class_names_are_english_and_stay_text(trained):
    classes = ["<script>alert(1)</script>", "Astrocitoma T1C+", "_NORMAL T2", "no_tumor"]
    scores = trained.metrics["test"]
    scores = scores | {"per_class": dict(zip(classes, scores["per_class"].values(), strict=True))}
    page = render_report(trained.metrics | {"classes": classes, "test": scores, "notes": ["<img src=x>"]})
    assert all(name in page for name in ("&lt;script&gt;", "Astrocytoma T1C+", "Normal T2", "No tumour"))
    assert not any(markup in page for markup in ("<script", "<img", "http"))
    assert f"Test accuracy {scores['accuracy']:.3f}" in page
