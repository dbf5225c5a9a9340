"""The standalone app's entry point."""

import multiprocessing
import os
import sys

if __name__ == "__main__":
    # A windowed program on Windows has no standard streams, yet native libraries write to them.
    if sys.stderr is None:
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(null_descriptor, descriptor)
        sys.stdout = sys.stderr = os.fdopen(null_descriptor, "w")
    multiprocessing.freeze_support()

    from wsau_app.cli import main

    main()
