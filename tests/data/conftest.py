import pytest

from logs import write_log


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log")


@pytest.fixture
def convert(cli, tmp_path):
    def run(source, *options, status=0, format_="folder"):
        return cli(
            "convert", format_, source, tmp_path / "d", "--workers=1", *options, status=status
        )

    return run
