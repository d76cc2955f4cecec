"""Compile kernels with NVIDIA's own compiler, which needs neither a GPU nor a driver."""

from .compiler import CompileException


def compile_for(source, options, arch):
    """The cubin for an architecture given as 75, "75" or "sm_75"."""
    from cuda.bindings import nvrtc

    def checked(status, *results):
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"NVRTC failed with {status!r}")
        return results[0] if results else None

    def fetch(get_size, get):
        buffer = bytearray(checked(*get_size(program)))
        checked(*get(program, buffer))
        return bytes(buffer)

    target = f"--gpu-architecture=sm_{str(arch).removeprefix('sm_')}"
    flags = [flag.encode() for flag in (*options, target)]
    program = checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileException(log.rstrip(b"\0").decode() or repr(status))
        return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
