import shutil

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "larkwatch.db"


@pytest.fixture
def current(path, migrated):
    """Puts an empty database of this version at `path`."""
    shutil.copy(migrated, path)
