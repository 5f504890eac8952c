"""Training, with Lightning."""

import os

# OpenMP reads this as torch loads. By default a waiting thread spins for milliseconds, and keeps
# the core from the very thread that it waits for whenever another program runs.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
