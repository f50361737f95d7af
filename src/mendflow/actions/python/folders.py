"""Which project folders Python imports from in this process.

A process has one `sys.path` and one `sys.modules`, but may open several projects that each have a `shop.py`. So a
folder is shown to Python before its code is used, and the folders that it could be confused with are hidden.
"""

import functools
import os
import sys
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

_NEVER_A_PROJECTS = {"mendflow", "__main__"}
_LIBRARY = str(Path(os.__file__).parent)
_lock = threading.RLock()
_known: dict[Path | None, "Folder"] = {}
_present: set["Folder"] = set()  # those that may have modules in sys.modules which Mendflow put there


class Folder:
    """A project's folder as a place to import from. There is one for each path: get it with `folder_at`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.users: WeakSet[object] = WeakSet()
        self.names: set[str] = set()  # the top-level modules and packages in it
        self.kept: set[str] | None = None  # those that the application imported; None until Mendflow imports any
        self.is_shown = False
        self._hidden: dict[str, ModuleType] = {}
        self._displaced: set[Folder] = set()
        self._is_on_path = False  # by Mendflow's doing

    def files(self) -> dict[str, str]:
        """The file of each module that is imported from here, by the module's name."""
        modules = sys.modules.copy() | self._hidden
        ours = _below(self.names, modules)
        return {name: file for name in ours if (file := _file(modules[name])) and root(name, file) == self.path}

    def show(self) -> None:
        """Makes `import` find this folder's modules, and no other project's in their place."""
        with _lock:
            self.names |= names_in(self.path)
            for other in (_present | self._imported_by_the_application()) - {self}:
                if not other.users or other.names & self.names:
                    other._hide(self.names)
                    self._displaced.add(other)
            sys.modules.update(self._hidden)
            self._hidden.clear()
            self._join_path()
            _present.add(self)
            self.is_shown = True

    def leave(self, user: object) -> None:
        """Once it has no user, `sys.path` and the application's modules are as they were. Its own stay imported."""
        with _lock:
            self.users.discard(user)
            if self.users:
                return
            self._leave_path()
            displaced, self._displaced = self._displaced, set()
            for other in displaced:
                if other.users:
                    other.show()
                elif other._hidden and self in _present:
                    self._hide(other.names)
                    sys.modules.update(other._hidden)
                    other._hidden.clear()

    def drop(self, names: Collection[str]) -> None:
        """These top-level modules, and all below them, are imported anew when next asked for."""
        with _lock:
            self._take_out(names)
            self._hidden = {name: module for name, module in self._hidden.items() if top(name) not in names}

    def owner_of(self, name: str) -> Path | None:
        """The folder of another open project, if that is where Python would find this module."""
        others = () if self.path is None or top(name) in self.names else _present - {self}
        return next((other.path for other in others if other._is_on_path and top(name) in other.names), None)

    def is_anothers(self, name: str, file: str) -> bool:
        """Whether Mendflow made the module of this name and file importable for another project."""
        other = _known.get(root(name, file))
        if self.path is None or other is None or other is self:
            return False
        return other in _present and top(name) not in {*(other.kept or ()), *_NEVER_A_PROJECTS}

    def _imported_by_the_application(self) -> set["Folder"]:
        """Other projects' folders from which a module of one of these names is imported."""
        modules = sys.modules.copy()
        files = ((name, _file(modules[name])) for name in _below(self.names, modules))
        roots = {root(name, file) for name, file in files if file} - {self.path}
        found = {folder_at(path) for path in roots if path and (path in _known or _looks_like_a_project(path))}
        for other in found:
            other.names |= names_in(other.path)
        return found

    def _hide(self, wanted: Collection[str]) -> None:
        """Of what the application imported, only the `wanted` names give way."""
        kept = self.names if self.kept is None else self.kept
        self._hidden |= self._take_out({name for name in self.names if name in wanted or name not in kept})
        if not self.users:
            self.drop(self.names - kept)
        self._leave_path()
        _present.discard(self)

    def _take_out(self, names: Collection[str]) -> dict[str, ModuleType]:
        ours = {top(name) for name in self.files().keys() - self._hidden.keys()}.intersection(names)
        return {name: sys.modules.pop(name) for name in _below(ours, list(sys.modules))}

    def _join_path(self) -> None:
        """It goes first, as a script's folder does, unless it would hide a module of the standard library."""
        if self.path is None:
            return
        rest = [*sys.path]
        if self._is_on_path and str(self.path) in rest:
            rest.remove(str(self.path))
        after = (_LIBRARY, f"{_LIBRARY}/lib-dynload") if self.names & sys.stdlib_module_names else ()
        rest.insert(max((number for number, entry in enumerate(rest, 1) if entry in after), default=0), str(self.path))
        sys.path[:] = rest  # at one stroke, as a step may be importing in another thread
        self._is_on_path = True

    def _leave_path(self) -> None:
        if self._is_on_path:
            with suppress(ValueError):
                sys.path.remove(str(self.path))
            sys.path_importer_cache.pop(str(self.path), None)
        self._is_on_path = self.is_shown = False


def folder_at(path: Path | None) -> Folder:
    """The one `Folder` for this path. None stands for a project that has no files."""
    path = path and path.resolve()
    return _known.get(path) or _known.setdefault(path, Folder(path))


def names_in(folder: Path | None) -> set[str]:
    """The top-level names that can be imported from a folder."""
    names = set()
    with suppress(OSError):
        for entry in folder.iterdir() if folder else ():
            if entry.suffix == ".py":
                names.add(entry.stem)
            elif entry.name.isidentifier() and (any(entry.glob("*.py")) or any(entry.glob("*/*.py"))):
                names.add(entry.name)
    return names - _NEVER_A_PROJECTS


def top(name: str) -> str:
    """`shop` for `shop.payments`."""
    return name.partition(".")[0]


def _below(tops: Collection[str], modules: Iterable[str]) -> list[str]:
    """The modules that are, or lie in, one of these top-level ones. A process may have thousands of others."""
    starts = tuple(tops)
    return [name for name in modules if name.startswith(starts) and top(name) in tops]


@functools.lru_cache(4096)
def root(name: str, file: str) -> Path | None:
    """The entry of `sys.path` under which the module of this name and file was found."""
    path = Path(file)
    depth = name.count(".") + (path.stem == "__init__")
    return path.parents[depth].resolve() if depth < len(path.parents) else None


def _file(module: object) -> str | None:
    """Read from its namespace, as a module may compute its attributes, or load itself when asked for one."""
    file = object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None
    return file if isinstance(file, str) else None


def _looks_like_a_project(path: Path) -> bool:
    is_library = path.name in ("site-packages", "dist-packages")
    return not is_library and ((path / "workflows").is_dir() or (path / "mendflow.yaml").is_file())


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
