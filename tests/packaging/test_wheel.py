import subprocess
import sys
import zipfile


def test_one_wheel_holds_every_package_and_every_file_of_theirs(tmp_path, pytestconfig):
    root = pytestconfig.rootpath
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, root]
    subprocess.run(command, check=True, capture_output=True)  # by way of the source distribution
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = {
        path.relative_to(folder).as_posix()
        for folder in (root / "core", *root.glob("*_adapter"))
        for path in folder.rglob("*.*")
        if "__pycache__" not in path.parts
    }
    frameworks = ("langchain", "llama_index", "openai_agents", "pydantic_ai")
    packages = ("turnkeep", *(f"{framework}_turnkeep" for framework in frameworks))
    assert {f"{package}/py.typed" for package in packages} <= sources <= names
    assert any(name.endswith("LICENSE") for name in names)
