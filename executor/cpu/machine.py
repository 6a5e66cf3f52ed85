"""The processor, and LLVM: from IR text to code in this process."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from oarlock.executor.disk_cache import cached
from oarlock.executor.forking import fork_safe_lock

if TYPE_CHECKING:
    from llvmlite.binding import LLJIT, PassBuilder, ResourceTracker, TargetMachine

# A target machine is not safe to use from two threads at once.
_compiling = fork_safe_lock()


class Machine(NamedTuple):
    """A processor to generate code for."""

    triple: str
    cpu: str
    features: str

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        """Whether this is an x86-64."""
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register."""
        return 64 if self._has("avx512f") else 32 if self._has("avx") else 16

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self.is_x86 and not self._has("avx512f") else 32

    @property
    def has_fma(self) -> bool:
        """Whether a multiplication and an addition are one instruction."""
        return not self.is_x86 or self._has("fma")


@functools.cache
def _llvm() -> ModuleType:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def host() -> Machine:
    """Return the processor that this process runs on."""
    llvm = _llvm()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Some systems do not tell.
        features = ""
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@functools.cache
def _target_machine(machine: Machine, level: int) -> TargetMachine:
    target = _llvm().Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=level, reloc="pic", codemodel="small"
    )


@functools.cache
def _pass_builder(machine: Machine) -> PassBuilder:
    llvm = _llvm()
    return llvm.create_pass_builder(_target_machine(machine, 0), llvm.PipelineTuningOptions())


def object_code(source: str, machine: Machine, level: int = 2) -> bytes:
    """Return the object file for a module of IR. Level 0 takes a fifth of the time."""
    llvm = _llvm()
    with _compiling, llvm.create_context() as context:
        target = _target_machine(machine, level)
        with llvm.parse_assembly(source, context) as module:
            module.triple, module.data_layout = machine.triple, str(target.target_data)
            module.verify()
            # The IR is vectorised and tiled already, so the usual pipeline would only take time.
            with llvm.create_new_module_pass_manager() as passes:
                passes.add_sroa_pass()
                passes.run(module, _pass_builder(machine))
            return target.emit_object(module)


class Code:
    """A module of IR as machine code in this process, for as long as this object lives."""

    def __init__(self, source: str, names: Sequence[str], machine: Machine, level: int = 2) -> None:
        llvm = _llvm()
        key = f"{llvm.llvm_version_info} {machine} {level}\n{source}"
        self.__setstate__((cached(key, lambda: object_code(source, machine, level)), names))

    def __getstate__(self) -> tuple[bytes, Sequence[str]]:
        return self._image, list(self.addresses)

    def __setstate__(self, state: tuple[bytes, Sequence[str]]) -> None:
        llvm, (image, names) = _llvm(), state
        self._image = image
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name in names:
            builder.export_symbol(name)
        # A shared linker would keep some kilobytes for each library that it ever had. JITLink
        # keeps code and constants in one mapping. The default linker maps them apart, and aborts
        # the process if a crowded address space leaves gigabytes between them.
        linker = llvm.create_lljit_compiler(use_jit_link=True)
        library = builder.link(linker, "kernels")
        self.addresses: dict[str, int] = {name: library[name] for name in names}
        # Not at exit, when other threads may still be running the code.
        weakref.finalize(self, _unload, library, linker).atexit = False


def _unload(library: ResourceTracker, linker: LLJIT) -> None:
    library.close()
    linker.close()
