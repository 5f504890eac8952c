import pytest


@pytest.fixture
def fit(cli, generated, tmp_path):
    def run(*arguments, data=generated, status=0):
        folders = f"--data.path={data}", f"--trainer.default_root_dir={tmp_path / 'run'}"
        return cli("fit", *arguments, *folders, status=status)

    return run
