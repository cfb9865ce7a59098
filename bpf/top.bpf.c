// SPDX-License-Identifier: GPL-2.0-only
/* The programs of `top`: a sampler that always runs, and probes that are attached in bursts. */
#include "kernel.h"

#define NO_ARGUMENT (-1)

/* One body, as kprobe_NAME and fentry_NAME. It sees the function's n-th `argument`. */
#define PROBE(name, n) \
	static __always_inline int on_##name(u64 argument); \
	SEC("kprobe/" #name) int kprobe_##name(void *regs) \
	{ return on_##name(n < 0 ? 0 : KPROBE_ARG(regs, n)); } \
	SEC("fentry/" #name) int fentry_##name(u64 *args) \
	{ return on_##name(n < 0 ? 0 : args[n]); } \
	static __always_inline int on_##name(u64 argument)

#define RETURN_PROBE(name) \
	static __always_inline int on_##name(void); \
	SEC("kretprobe/" #name) int kprobe_##name(void *regs) { return on_##name(); } \
	SEC("fexit/" #name) int fentry_##name(u64 *args) { return on_##name(); } \
	static __always_inline int on_##name(void)

#include "top/records.h"
#include "top/sampler.h"
#include "top/walks.h"
