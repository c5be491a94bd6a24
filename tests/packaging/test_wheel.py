import subprocess
import sys
import zipfile


def test_one_wheel_holds_all_three_packages_and_every_file_of_theirs(tmp_path, pytestconfig):
    root = pytestconfig.rootpath
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, root]
    subprocess.run(command, check=True, capture_output=True)  # by way of the source distribution
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = {
        path.relative_to(root / folder).as_posix()
        for folder in ("core", "langchain_adapter", "llamaindex_adapter")
        for path in (root / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    packages = ("turnkeep", "langchain_turnkeep", "llama_index_turnkeep")
    assert {f"{package}/py.typed" for package in packages} <= sources <= names
    assert any(name.endswith("LICENSE") for name in names)
