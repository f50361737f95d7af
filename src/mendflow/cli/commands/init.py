import shlex
from pathlib import Path

import click

from mendflow.base.errors import Refused
from mendflow.cli.session import Session, command

_STARTER = Path(__file__).parents[1] / "starter"
_PYTHON_STARTER = _STARTER.with_name("python_starter")


@command
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), required=False, metavar="[DIR]")
@click.option("--python", is_flag=True, help="Write its workflows as Python functions, not as YAML.")
def init(session: Session, folder: Path | None, python: bool) -> None:
    """Write a small working project. No file is overwritten."""
    folder = session.project / (folder or "")
    written: list[str] = []
    kept: list[str] = []
    roots = [(_PYTHON_STARTER, "*"), (_STARTER, "tests/*")] if python else [(_STARTER, "*")]
    sources = [(root, file) for root, pattern in roots for file in sorted(root.rglob(pattern))]
    for root, source in sources:
        if not source.is_file() or "__pycache__" in source.parts:
            continue
        name = source.relative_to(root)
        (written if _write(folder / name, source.read_bytes()) else kept).append(name.as_posix())
    lines = [*(f"wrote  {name}" for name in written), *(f"kept   {name}, which was already there" for name in kept)]
    lines += ["", "Next:", *([f"  cd {shlex.quote(str(folder))}"] if folder != Path() else [])]
    lines += ["""  mendflow run hello --input '{"name": "Ada"}'""", "  mendflow run hello    # fails, and alerts"]
    lines += ["  mendflow test", "  mendflow drill hello  # every kind of fault, at every step"]
    session.say({"written": written, "kept": kept}, *lines)


def _write(file: Path, content: bytes) -> bool:
    """Writes a new file. Returns False if something is there already."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink() or file.exists():
            return False
        with file.open("xb") as stream:
            stream.write(content)
    except OSError as error:
        raise Refused(f"{error.filename or file} cannot be written: {error.strerror}") from None
    return True
