// What a compiled module, the scheduler and ctypes agree on. It includes nothing, so that a kernel
// cannot lean on a name that NVRTC would not know.
#pragma once

struct uint3 { unsigned x, y, z; };
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emu {

// The counter tells apart two calls on one line.
struct Site { const char* text; int counter; };

struct Parameter {
    char kind;  // Of the value or the pointee: NumPy's b, i, u or f; s for a struct; v for void.
    bool is_pointer;
    int size, alignment;
};

struct Kernel {
    void (*call)(void** arguments);
    const Parameter* parameters;
    int n_parameters, max_threads;
};

[[noreturn]] void fail(const char* format, ...);

// Waits for the whole block and returns how many threads passed a true predicate.
int meet_block(Site site, bool predicate);

// Waits for the whole warp and returns the 32 lanes' values.
const unsigned long long* meet_warp(Site site, unsigned mask, unsigned long long value);

extern int lane;

}  // namespace emu

// Dynamic shared memory is reached through a pointer so that it can end at a forbidden page.
extern thread_local int (*emu_dynamic_shared)[];
