import json


def test_the_first_run_notebook(repository):
    namespace = {}
    for cell in json.loads((repository / "notebooks/first_run.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert namespace["result"].metrics["test"]["accuracy"] > 0.7
    assert len(namespace["predictions"].predicted) == 4
