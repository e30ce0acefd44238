import pytest


@pytest.fixture
def real_figures():
    """Request this fixture to render figures, which `skip_figures` otherwise disables."""


@pytest.fixture(autouse=True)
def skip_figures(request, monkeypatch):
    """Matplotlib takes most of the time of a small run or report."""
    if "real_figures" not in request.fixturenames:
        monkeypatch.setattr("convlab_bpl.training.curve.draw_curve", lambda *_: b"")
        monkeypatch.setattr("convlab_bpl.report.build.render_task_figures", lambda *_: [])
