import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_holds_every_file_of_the_package(tmp_path):
    """It is built from only what the Dockerfile copies, which shows that to be enough."""
    for sources in re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M):
        for name in sources.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    # In a checkout, the build also leaves out whatever this file names.
    shutil.copy(ROOT / ".gitignore", tmp_path)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=tmp_path, check=True
    )

    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("streamthresh/")}
    files = (path for path in (tmp_path / "streamthresh").rglob("*") if path.is_file())
    assert packed == {path.relative_to(tmp_path).as_posix() for path in files if path.suffix != ".pyc"}
    assert "streamthresh/py.typed" in packed
