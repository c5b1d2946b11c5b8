"""Programs outside Python that some tests need."""

import os
import shutil

import pytest


def require(*programs):
    """Skip the calling test if a program is missing. With CI=true nothing skips, so it fails."""
    if missing := [program for program in programs if shutil.which(program) is None]:
        reason = f"needs {' and '.join(missing)} on the PATH"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
