"""The command that gives the paper's tables: its plan, its record of figures, and what it prints."""

import json
import re

import pytest
import reproduce
from reproduction import experiments, results
from reproduction.data import DataSets
from reproduction.plan import Experiment, Plan, experiments_of
from reproduction.published import SETS
from synthetic import TINY_BERT, planted, write_csv


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data" / "hotel"
    folder.mkdir(parents=True)
    write_csv(folder / "train.csv", zip(*planted(230), strict=True))
    write_csv(folder / "test.csv", zip(*planted(40, seed=1), strict=True))
    return folder.parent


@pytest.fixture
def ran(monkeypatch):
    """The experiments that were run. Each scores 0.8, and a hundredth more for each seed."""
    keys = []

    def run(experiment, rows):
        keys.append(experiment.key)
        return {"accuracy": 0.8 + 0.01 * experiment.seed}

    monkeypatch.setattr(reproduce, "run_experiment", run)
    monkeypatch.setattr(reproduce, "keep_compiled_code", lambda: None)
    monkeypatch.setattr(reproduce, "measure_flops", lambda: 1e11)
    return keys


def command(data, *more):
    return reproduce.main([*more, f"--data={data}", f"--out={data.parent / 'out'}", "--only=hotel"])


def every_experiment(plan):
    return {one for tables in plan.parts().values() for table in tables for one in experiments_of(table)}


def test_it_says_how_long_it_will_take_and_prints_both_tables_beside_the_papers(data, ran, capsys):
    assert command(data) == 0
    printed = capsys.readouterr()
    assert re.match(rf"{len(ran)} of {len(ran)} experiments are left. They will take about \d+ minutes", printed.err)
    assert len(ran) == len(set(ran))
    assert "| ProSeNet | 0.810 ± 0.010 (0.930) |" in printed.out
    assert "| Without alignment | 0.810 ± 0.010 (0.953) |" in printed.out
    assert "not run" not in printed.out
    assert (data.parent / "out" / "sweeps.png").read_bytes().startswith(b"\x89PNG")


def test_it_goes_on_after_a_stop_and_repeats_only_what_other_code_or_data_gave(data, ran, monkeypatch):
    assert command(data, "table2") == 0
    file = data.parent / "out" / "figures.jsonl"
    first, *others = file.read_text().splitlines()
    assert {"commit", "machine", "date", "seconds"} <= json.loads(first).keys()
    file.write_text("\n".join(others))
    ran.clear()
    assert command(data, "table2") == 0
    assert ran == [json.loads(first)["experiment"]]

    write_csv(data / "hotel" / "test.csv", zip(*planted(40, seed=2), strict=True))
    assert command(data, "table2") == 0
    assert len(ran) == 1 + 9
    monkeypatch.setattr(results, "code_digest", lambda: "changed")
    assert command(data, "table2") == 0
    assert len(ran) == 1 + 9 + 9


def test_it_shows_a_part_of_our_figures_or_of_a_file_and_runs_nothing(data, ran, capsys):
    assert reproduce.main(["--show", "all-rows"]) == 0
    ours = capsys.readouterr().out
    assert re.search(r"\| Bag of words( \| 0\.\d{3}){5} \|", ours)
    assert "Table 1" not in ours
    assert not ran

    assert command(data, "table2") == 0
    measured = capsys.readouterr().out
    ran.clear()
    assert command(data, f"--show-file={data.parent / 'out' / 'figures.jsonl'}", "table2") == 0
    assert capsys.readouterr().out == measured
    assert not ran


def test_an_accelerator_takes_all_the_rows(data, ran, monkeypatch):
    (data / "hotel").rename(data / "steam")
    monkeypatch.setattr(reproduce, "on_cpu", lambda: False)
    assert reproduce.main(["table1", f"--data={data}", f"--out={data.parent / 'out'}", "--only=steam"]) == 0
    assert {key.split()[1] for key in ran} == {"all"}
    assert {one.data for one in every_experiment(Plan()) if one.sampled} == set(SETS) - {"hotel"}


def test_a_set_that_cannot_be_had_is_refused_before_any_work(data, ran, capsys):
    assert reproduce.main([f"--data={data}", f"--out={data.parent / 'out'}", "--only", "hotel", "steam"]) == 1
    assert "no folder for steam" in capsys.readouterr().err
    assert not ran


def test_every_experiment_has_settings_that_its_recipe_reads():
    for experiment in every_experiment(Plan(("amazon",))):
        if experiment.model != "bag of words" and not experiment.seed:
            _, config, _ = experiments.configure_experiment(experiment)
            assert dict(experiment.settings).items() <= config.flat().items()


@pytest.mark.parametrize("model", ["bag of words", "mpnet", "default"])
def test_an_experiment_trains_and_scores_its_model(data, model):
    rows = DataSets(data).rows("hotel", sampled=False)
    settings = {"encoder.name": TINY_BERT}
    if model == "default":
        settings |= {"windows.length": 3, "model.n_prototypes": 6, "train.batch_size": 16}
    figures = experiments.run_experiment(Experiment("hotel", False, model, tuple(settings.items()), 0), rows)
    assert (figures["train_rows"], figures["test_rows"]) == (230, 40)
    assert figures["accuracy"] > 0.85
    assert model != "default" or 1 <= figures["words_in_a_reason"] <= 4
