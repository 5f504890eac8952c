import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from drivepolicy.cli import main

# With more threads `fit` would fork, and the tests that watch its batches would see half of each.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Tracing and compiling make many objects, and each search for garbage visits all of torch.
gc.set_threshold(100_000)

collect_ignore = [] if shutil.which("nvidia-smi") else ["test_cuda.py"]

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish(session):
    """In CI nothing may be skipped, or the tests on real data could go quiet unnoticed."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if os.environ.get("CI") and skipped:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def forget_own_modules(tmp_path_factory, monkeypatch):
    """Or a later test would get an earlier one's module of the same name."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    before, folder = set(sys.modules), str(tmp_path_factory.getbasetemp())
    yield
    for name in sys.modules.keys() - before:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(folder):
            del sys.modules[name]


@pytest.fixture(scope="session")
def real_data():
    if "DRIVEPOLICY_TEST_DATA" not in os.environ:
        pytest.skip("set DRIVEPOLICY_TEST_DATA to a folder of real data; see docs/development.md")
    return Path(os.environ["DRIVEPOLICY_TEST_DATA"])


@pytest.fixture(scope="session")
def nuscenes(real_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("nuscenes")
    assert main(["convert", "nuscenes", str(real_data / "nuscenes"), str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """One drive of each family. The first is the validation split."""
    path = tmp_path_factory.mktemp("generated")
    assert main(["generate", str(path), "--episodes", "9", "--workers", "1"]) == 0
    return path


@pytest.fixture(scope="session")
def trained(generated, tmp_path_factory):
    """The folder of a very short run."""
    run = tmp_path_factory.mktemp("run")
    arguments = [f"--data.path={generated}", f"--trainer.default_root_dir={run}"]
    arguments += ["--model.head.sampling_steps=3", "--model.head.plans=4"]
    assert main(["fit", "--config", "quick_diffusion", *arguments, "--trainer.max_steps=4"]) == 0
    return run


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its exit status, and returns all that it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            code = exit_.code
        output = "".join(capsys.readouterr())
        assert code == status, output
        return output

    return run
