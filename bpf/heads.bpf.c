// SPDX-License-Identifier: GPL-2.0-only
/* Keep the first arguments of a function's latest call, as clues to where the exit list starts. */
#include "kernel.h"

struct caught {
	u64 caller; /* the only thread to listen to, or 0 for any */
	u64 arguments[3];
};

DEFINE_MAP(caught, MAP_ARRAY, struct caught, 1);

static __always_inline int keep(u64 first, u64 second, u64 third)
{
	struct caught *out = lookup(&caught, 0);

	if (out && (!out->caller || out->caller == (u32)bpf_get_current_pid_tgid())) {
		out->arguments[0] = first;
		out->arguments[1] = second;
		out->arguments[2] = third;
	}
	return 0;
}

SEC("kprobe/catch")
int catch_kprobe(void *regs)
{
	return keep(KPROBE_ARG(regs, 0), KPROBE_ARG(regs, 1), KPROBE_ARG(regs, 2));
}

SEC("fentry/catch")
int catch_fentry(u64 *args)
{
	return keep(args[0], args[1], args[2]);
}
