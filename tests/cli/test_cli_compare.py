import pytest

from gpu_ensembles.cli import main
from tests import commands

COMPARE = "compare train.csv --target label"
QUICK = f"{COMPARE} --methods plain-forest forest --folds 2"

run, table = commands.run, commands.table


def test_the_default_methods_are_ranked(run):
    summary = run(f"{COMPARE} --noise 0.3 --folds 2 --json")
    ranks = [result["mean_rank"] for result in summary["methods"].values()]
    assert ranks == sorted(ranks)
    assert sum(ranks) == 21
    assert (summary["train_rows"], summary["test_rows"]) == (60, 120)


def test_noise_reaches_the_training_labels_only(run):
    summary = run(f"{QUICK} --noise 90% 0 --json")
    assert summary["noise"] == [0, 0.9]
    # Were the test labels flipped too, the errors at 90% would be low again.
    for clean, inverted in (result["errors"] for result in summary["methods"].values()):
        assert clean < 0.1 < 0.7 < inverted


def test_a_seed_gives_one_result(run):
    def errors(seed):
        methods = run(f"{QUICK} --noise 0.3 --seed {seed} --json")["methods"]
        return {name: result["errors"] for name, result in methods.items()}

    assert errors(1) == errors(1) != errors(2)


def test_the_table_names_groups_and_the_cap_on_rows(run):
    text = run(f"{QUICK} --noise 0.1 --group day --max-rows 30 --repeats 2")
    for part in ("2 folds of whole groups", "10% noise", "120 test rows", "at most 30 rows"):
        assert part in text


def test_a_table_that_cannot_be_split_is_explained(run, table):
    table.assign(shop=table["label"] + "!").to_csv("train.csv", index=False)
    assert "one class only" in run(f"{QUICK} --group shop", status=1)


@pytest.mark.parametrize("option", ["--noise 20", "--noise nan", "--folds 1", "--methods magic"])
def test_wrong_usage(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"{COMPARE} {option}".split())
    assert option.split()[0] in capsys.readouterr().err
