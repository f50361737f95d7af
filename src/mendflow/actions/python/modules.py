"""Imports a project's modules as Python would: once, and under their own names. It also notices edits to them."""

import importlib
import importlib.util
import re
import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import all_suffixes
from pathlib import Path
from types import ModuleType

from mendflow.actions.python.folders import Folder, folder_at, root, top
from mendflow.actions.python.named import known

_BYTECODE_IS_BLIND_FOR = 2  # seconds; a .pyc file knows its source only by its size and the second of its last change


class _Sources:
    """The text of each module that was imported from one folder, as it was then."""

    def __init__(self) -> None:
        self.texts: dict[str, tuple[str, bytes | None]] = {}  # with its file, by the module's name
        self.reloads = 0
        self._looked_at = time.time()

    def note(self, files: dict[str, str], *, just_imported: bool = False) -> None:
        """A module that a step imported by itself may have been edited since. Its text then counts as unknown."""
        since, self._looked_at = self._looked_at, time.time()
        self.texts = {name: text for name, text in self.texts.items() if name in files}
        for name in files.keys() - self.texts.keys():
            is_known = just_imported or _changed_at(files[name]) < since
            self.texts[name] = files[name], _read(files[name]) if is_known else None
            _distrust_bytecode([files[name]])

    def edited(self) -> dict[str, str]:
        """The files that differ from what was imported, by the module's name."""
        return {name: file for name, (file, text) in self.texts.items() if text is None or _read(file) != text}

    def with_importers(self, names: set[str]) -> set[str]:
        """These top-level modules, and all that mention one of them and so may hold a part of it."""
        mention = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b".encode())
        more = {top(name) for name, (_, text) in self.texts.items() if mention.search(text or b"")} - names
        return self.with_importers(names | more) if more else names


_sources: dict[Folder, _Sources] = {}
_foreground: "Modules | None" = None


class Modules:
    """One user's hold on a project's modules. All users of a folder in a process get the same modules."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder_at(folder)
        self._sources = _sources.setdefault(self._folder, _Sources())
        self._is_new = True
        self._reloads = self._sources.reloads

    def load(self, name: str, *, keep: bool = False) -> ModuleType:
        """Imports a module by its dotted name, from the project's folder or from wherever Python finds it.

        With `keep`, whatever is imported from the folder by now is the application's, and `reload` leaves it alone.
        """
        folder = self._folder
        if self._is_new:  # the files may have been edited since another engine imported them
            self.reload()
        self._is_new = False
        folder.users.add(self)
        folder.show()
        if folder.kept is None:
            self._keep()
        self._sources.note(folder.files())
        importlib.invalidate_caches()
        try:
            return self._running_script(name) or self._import(name)
        except BaseException as error:
            _distrust_bytecode(frame.filename for frame in self.frames_of(error))
            raise
        finally:
            self._sources.note(folder.files(), just_imported=True)
            if keep:
                self._keep()
            if _foreground is not None:
                _foreground.show()

    def show(self) -> None:
        """Call it before the project's code runs, which may import more. It costs nothing unless projects alternate."""
        if not self._folder.is_shown:
            self._folder.users.add(self)
            self._folder.show()

    def stay_shown(self) -> None:
        """For the one project whose steps this process runs: importing another's modules hides its own only briefly."""
        global _foreground
        _foreground = self

    def has(self, name: str) -> bool:
        """Whether there is a module of this dotted name. Nothing is imported."""
        folder, first = self._folder, top(name)
        if self.imported(name) is not None:
            return True
        if folder.path and ((folder.path / f"{first}.py").is_file() or (folder.path / first).is_dir()):
            place = folder.path / name.replace(".", "/")
            if place.is_dir() or any(place.with_name(place.name + end).is_file() for end in all_suffixes()):
                return True
            if (folder.path / first / "__init__.py").is_file():
                return False
        try:
            spec = importlib.util.find_spec(first)
        except (ImportError, ValueError):
            return first in sys.modules
        if spec is None or spec.origin is None:  # a folder without __init__.py, such as `workflows`
            return spec is not None and any(
                (Path(each) / name.partition(".")[2].partition(".")[0]).with_suffix(end).exists()
                for each in spec.submodule_search_locations or ()
                for end in ("", ".py")
            )
        return not folder.is_anothers(first, spec.origin)

    def lacks(self, function: str) -> bool:
        """Whether what `module:function` names is known to be missing here. Nothing is imported."""
        name, _, path = function.partition(":")
        if "<" in path or name == "__main__":  # no import can reach it
            return known(function) is None and not hasattr(sys.modules.get(name), path)
        module = self.imported(name)
        return not (self.has(name) if module is None else hasattr(module, top(path)))

    def imported(self, name: str) -> ModuleType | None:
        """The module that `load` would give, if it is imported already."""
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None)
        return None if file and self._folder.is_anothers(name, file) else module

    def frames_of(self, error: BaseException) -> list[traceback.FrameSummary]:
        """The part of its traceback that is in the project's own files."""
        folder = self._folder
        own = tuple(f"{folder.path}/{name}{end}" for name in folder.names for end in ("/", ".py"))
        return [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(own)]

    def changed(self) -> bool:
        """Whether `reload` would give other code."""
        return self._reloads != self._sources.reloads or bool(self._edited().keys() - (self._folder.kept or ()))

    def outdated(self) -> bool:
        """Whether any module was edited after this process first imported it, be it the application's own."""
        return bool(self._sources.reloads or self._edited())

    def reload(self) -> None:
        """Edited modules, and those that import them, are imported anew when next needed, but for the application's."""
        kept = self._folder.kept or set()
        if edited := {name: files for name, files in self._edited().items() if name not in kept}:
            for files in edited.values():
                _remove_bytecode(files)
            self._folder.drop(self._sources.with_importers(set(edited)) - kept)
            self._sources.note(self._folder.files())
            self._sources.reloads += 1
        self._reloads = self._sources.reloads

    def close(self) -> None:
        """Takes the folder off `sys.path`, if this was its last user."""
        global _foreground
        _foreground = None if _foreground is self else _foreground
        self._folder.leave(self)

    def _edited(self) -> dict[str, list[str]]:
        """The edited files, by their top-level module."""
        found: dict[str, list[str]] = {}
        if self._folder.kept is not None:
            self._sources.note(self._folder.files())
        for name, file in self._sources.edited().items():
            found.setdefault(top(name), []).append(file)
        return found

    def _keep(self) -> None:
        files = self._folder.files()
        self._folder.kept = {*(self._folder.kept or ()), *map(top, files)}
        self._sources.note(files, just_imported=True)

    def _running_script(self, name: str) -> ModuleType | None:
        """After `python app.py`, `app` means that program and not a second copy of it."""
        main, folder = sys.modules.get("__main__"), self._folder.path
        if folder is None or name in sys.modules or not (file := getattr(main, "__file__", None)):
            return None
        return main if Path(file).resolve() == folder / f"{name.replace('.', '/')}.py" else None

    def _import(self, name: str) -> ModuleType:
        folder, first = self._folder, top(name)
        if owner := folder.owner_of(name):
            raise ModuleNotFoundError(f"No module named {first!r} in this project, only in {owner}", name=first)
        if folder.path is not None and first in folder.names and (folder.path / f"{first}.py").is_file():
            file = getattr(importlib.import_module(first), "__file__", None)
            if not file or root(first, file) != folder.path:
                other = "a module of the standard library" if first in sys.stdlib_module_names else file
                raise ImportError(f"the project's {first}.py has the same name as {other}; rename it")
        return importlib.import_module(name)


def _read(file: str) -> bytes | None:
    try:
        return Path(file).read_bytes()
    except OSError:
        return None


def _changed_at(file: str) -> float:
    try:
        return Path(file).stat().st_ctime
    except OSError:
        return time.time()


def _distrust_bytecode(files: Iterable[str]) -> None:
    """Bytecode that was made just after one edit could hide the next, from another process too."""
    _remove_bytecode(file for file in files if time.time() - _changed_at(file) < _BYTECODE_IS_BLIND_FOR)


def _remove_bytecode(files: Iterable[str]) -> None:
    for file in files:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(file)).unlink()
