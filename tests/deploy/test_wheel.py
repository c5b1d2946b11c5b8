import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from only what the Dockerfile copies, which shows that to be enough."""
    folder = tmp_path_factory.mktemp("source")
    for sources in re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M):
        for name in sources.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    # In a checkout, the build also leaves out whatever this file names.
    shutil.copy(ROOT / ".gitignore", folder)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=folder, check=True)
    (built,) = folder.glob("dist/*.whl")
    return built


def test_it_holds_every_file_of_the_package(wheel):
    source = wheel.parents[1]
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("streamthresh/")}
    files = (path for path in (source / "streamthresh").rglob("*") if path.is_file())
    assert packed == {path.relative_to(source).as_posix() for path in files if path.suffix != ".pyc"}
    assert "streamthresh/py.typed" in packed


def test_installed_elsewhere_its_command_writes_a_report(wheel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", "site", wheel]
    subprocess.run(install, check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    where = "import streamthresh; print(streamthresh.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True).startswith(str(tmp_path))

    distances = np.random.default_rng(0).normal([0.3, 1.0], 0.1, (500, 2)).ravel()
    np.savetxt("scores.csv", distances, header="distance", comments="")
    subprocess.run(["site/bin/streamthresh", "fit", "scores.csv", "--report", "report.html"], check=True)
    assert "</html>" in Path("report.html").read_text()
