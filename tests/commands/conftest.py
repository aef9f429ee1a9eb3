import pytest

from placement.cmd import manage
from placement.cmd import status as status_command


def configure(folder, url, more=""):
    path = folder / "placement.conf"
    path.write_text(f"[placement_database]\nconnection = {url}\n{more}")
    return str(path)


@pytest.fixture
def run_manage(tmp_path, capsys):
    def run(url, *arguments, main=manage.main, more="max_retries = 0"):
        status = main(["--config-file", configure(tmp_path, url, more), *arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def upgrade_check(run_manage):
    def run(url, *arguments, **how):
        return run_manage(url, "upgrade", "check", *arguments, main=status_command.main, **how)

    return run
