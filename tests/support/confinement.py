"""Chooses the mechanism that a test runs under."""

import os

import pytest

from sessions.confinement import mechanisms


def use_only(monkeypatch, mechanism):
    """As on a machine that has just this one, or none. Where it does not work, the test is skipped, but not in CI."""
    monkeypatch.setitem(mechanisms.CANDIDATES, "restricted", (mechanism,) if mechanism else ())
    monkeypatch.setitem(mechanisms.CANDIDATES, "owner", (mechanism,) if mechanism == "bubblewrap" else ())
    for probe in mechanisms.probe("restricted"):
        if probe.problem:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{mechanism} does not work here: {probe.problem}")
