"""From LLVM's text form to machine code for this processor."""

import contextlib
import weakref
from typing import Any

from llvmlite import binding

from ....extras import install_command

if binding.llvm_version_info < (20,):
    raise ImportError(
        f"the native back end needs llvmlite 0.45 or later. Run: {install_command('native')}"
    )


def _features() -> str:
    with contextlib.suppress(RuntimeError):  # LLVM cannot list them on every platform.
        return str(binding.get_host_cpu_features().flatten())
    return ""


binding.initialize_native_target()
binding.initialize_native_asmprinter()
_TARGET, _FEATURES = binding.Target.from_default_triple(), _features()
_HAS_AVX512 = "+avx512f" in _FEATURES.split(",")

IS_X86 = bool(_TARGET.name.startswith("x86"))
HAS_FMA = not IS_X86 or "+fma" in _FEATURES.split(",")
VECTOR_BYTES = 64 if _HAS_AVX512 else 32  # Where registers are narrower, a vector takes two.
VECTOR_REGISTERS = 32 if _HAS_AVX512 else 16

# Unless it is told, LLVM splits vectors of 512 bits in two on some processors.
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'


class Library:
    """A compiled module. Its code is freed with this object."""

    def __init__(self, source: str) -> None:
        # Each engine frees its target machine. Just-in-time code on x86 needs static relocation.
        relocation = "static" if IS_X86 else "default"
        machine = _TARGET.create_target_machine(
            binding.get_host_cpu_name(), _FEATURES, opt=1, reloc=relocation, jit=True
        )
        context = binding.create_context()
        parsed = binding.parse_assembly(source + _ATTRIBUTES, context)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        # The source is vectorised already, so one pass is enough: variables become registers.
        options = binding.create_pipeline_tuning_options()
        with (
            binding.create_pass_builder(machine, options) as builder,
            binding.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.run(parsed, builder)
        self._engine = binding.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _free(engine: Any, context: Any) -> None:
    engine.close()  # It must go first, as its module lives in the context.
    context.close()
