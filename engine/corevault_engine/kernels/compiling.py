"""How kernels are compiled and cached.

Kernels allocate nothing and use no fast-math flag, so every float operation happens as written.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False, "no_rewrites": True}


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Leaves LLVM's work to the entry. Numba would repeat it in each caller, at every depth."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for shared, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                shared.linkage, own.linkage = "linkonce_odr", "available_externally"


class _CalleeCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _CalleeLibrary(target.codegen(), "callee"), *rest)


def kernel(function: F) -> F:
    """A function that only other kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, pipeline_class=_CalleeCompiler, **_OPTIONS)(function))


def inline(function: F) -> F:
    """A kernel that is merged into its callers, so that its vectors stay in registers."""
    return cast(
        F,
        numba.njit(no_cpython_wrapper=True, pipeline_class=_CalleeCompiler, forceinline=True, **_OPTIONS)(
            function
        ),
    )


def entry(function: F) -> F:
    """A kernel that Python calls. It releases the GIL, and is cached with all that it calls."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written: compile in each process
        dispatcher._cache = _PackageCache(function)
    return cast(F, dispatcher)


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache watches only the entry's file, and would miss a change in a callee's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's NumPy support, and SciPy. Kernels use neither.
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged cache is compiled anew
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk must not stop a read
            super().save_overload(signature, compiled)


@cache
def _source_digest(folder: Path) -> str:
    sources = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Announcer(numba.core.event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, event: Any) -> None:
        if not self.announced and event.data["dispatcher"].py_func.__module__.startswith("corevault_engine."):
            self.announced = True
            print("corevault: compiling the codec for this CPU, which takes some seconds.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


numba.core.event.register("numba:compile", _Announcer())
