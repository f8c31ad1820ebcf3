import pytest

from islay.elastic_net import setup


@pytest.fixture(params=["hessians", "columns"])
def solver(request, monkeypatch):
    """Sends every table in memory to one kind of solver, whatever its shape."""
    monkeypatch.setattr(setup, "_suits_hessians", lambda *_: request.param == "hessians")
    return request.param
