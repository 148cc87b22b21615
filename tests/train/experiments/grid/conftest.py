import pytest

from statetrack.train.experiments import report
from statetrack.train.experiments.grid.cells import Cell
from support.studies import made_up


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report.Report, "write", report.Report.write_tables)


@pytest.fixture
def pretend(monkeypatch, in_process, no_figures):
    """Trains nothing. Call it with a function from a cell to its record; it returns the list of trials that ran."""

    def use(outcome=lambda cell: made_up()):
        monkeypatch.setattr(Cell, "run", lambda cell, *_: outcome(cell))
        in_process.clear()
        return in_process

    return use
