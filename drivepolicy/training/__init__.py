"""Training, with Lightning."""

import os

# OpenMP reads this as torch loads. By default a waiting thread spins for milliseconds, and keeps
# the core from the very thread that it waits for whenever another program runs.
if not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys():
    os.environ["GOMP_SPINCOUNT"] = "3000"
    import torch  # noqa: F401

    del os.environ["GOMP_SPINCOUNT"]  # or the user's other programs would inherit it
