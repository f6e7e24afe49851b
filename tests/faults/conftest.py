import pytest

from tests.faults.support import fault_folder  # noqa: F401


@pytest.fixture
def plant(fault_folder):  # noqa: F811
    """Plants the named faults in place of all others, and gives their folder."""

    def plant(*names):
        for path in fault_folder.iterdir():
            path.unlink()
        for name in names:
            (fault_folder / name).touch()
        return fault_folder

    yield plant
    plant()
