// SPDX-License-Identifier: GPL-2.0-only
/*
 * The BCC program: the same C as libbpf loads, compiled on the host against its kernel's headers.
 * BCC finds maps and entry points only in this file, and not inside macros.
 */
#include "entries.bpf.c"
#include "heads.bpf.c"
#include "latency.bpf.c"

#undef lookup

BPF_TABLE("array", u32, struct context_offsets, context_offsets_map, 1);
BPF_TABLE("array", u32, struct context_copy, context_copy_map, 1);
BPF_TABLE("array", u32, struct exchange, exchange_map, 1);
BPF_TABLE("array", u32, struct kernel_offsets, offsets_map, 1);
BPF_TABLE("array", u32, struct caught, caught_map, 1);
BPF_TABLE("array", u32, u64, family_map, PID_LIMIT / 64);
BPF_TABLE("array", u32, u32, launcher_map, 1);
BPF_TABLE("array", u32, struct config, config_map, 1);
BPF_TABLE("array", u32, struct slot, slots_map, SLOTS);
BPF_TABLE("percpu_array", u32, struct row, rows_map, ROWS);
BPF_TABLE("array", u32, struct losses, losses_map, 1);

static __always_inline void *context_offsets(u32 key) { return context_offsets_map.lookup(&key); }
static __always_inline void *context_copy(u32 key) { return context_copy_map.lookup(&key); }
static __always_inline void *exchange(u32 key) { return exchange_map.lookup(&key); }
static __always_inline void *offsets(u32 key) { return offsets_map.lookup(&key); }
static __always_inline void *caught(u32 key) { return caught_map.lookup(&key); }
static __always_inline void *family(u32 key) { return family_map.lookup(&key); }
static __always_inline void *launcher(u32 key) { return launcher_map.lookup(&key); }
static __always_inline void *config(u32 key) { return config_map.lookup(&key); }
static __always_inline void *slots(u32 key) { return slots_map.lookup(&key); }
static __always_inline void *rows(u32 key) { return rows_map.lookup(&key); }
static __always_inline void *losses(u32 key) { return losses_map.lookup(&key); }

int run_read_offsets(void *ctx) { return read_offsets(ctx); }
int run_read_entries(void *ctx) { return read_entries(ctx); }
int run_read_processes(void *ctx) { return read_processes(ctx); }
int run_catch_kprobe(void *ctx) { return catch_kprobe(ctx); }
int run_follow_fork(void *ctx) { return follow_fork(ctx); }
int run_kprobe_walk(void *ctx) { return kprobe_walk(ctx); }
int run_kretprobe_walk(void *ctx) { return kretprobe_walk(ctx); }
int run_calibrate_kprobe(void *ctx) { return calibrate_kprobe(ctx); }
int run_read_context(void *ctx) { return read_context(ctx); }
