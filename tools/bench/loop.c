/*
 * Repeat one kind of call and print how long that took, as JSON.
 *
 *     loop WORKLOAD CALLS [SECONDS]
 *     loop hypervisor
 *
 * With SECONDS, batches of CALLS repeat until that much time has passed.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static void call_empty(void)
{
	__asm__ volatile("");
}

static void call_getpid(void)
{
	syscall(SYS_getpid);
}

/* A syscall with next to no body, on which the probes time themselves. */
static void call_calibrate(void)
{
	syscall(SYS_sched_get_priority_min, SCHED_OTHER);
}

static const struct workload {
	const char *name;
	void (*call)(void);
} workloads[] = {
	{ "empty", call_empty },
	{ "getpid", call_getpid },
	{ "calibrate", call_calibrate },
	{ NULL, NULL },
};

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* The signature that a hypervisor or an emulator gives the CPU; nothing on bare metal. */
static int print_hypervisor(void)
{
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx, name[4] = { 0 };

	__cpuid(1, eax, ebx, ecx, edx);
	if (ecx >> 31) {
		__cpuid(0x40000000, eax, name[0], name[1], name[2]);
		puts((char *)name);
	}
#endif
	return 0;
}

int main(int argc, char **argv)
{
	const struct workload *workload = workloads;
	uint64_t batch, start, elapsed, least_ns, calls = 0;

	if (argc == 2 && !strcmp(argv[1], "hypervisor"))
		return print_hypervisor();
	while (argc >= 3 && workload->name && strcmp(workload->name, argv[1]))
		workload++;
	if (argc < 3 || !workload->name) {
		fputs("usage: loop WORKLOAD CALLS [SECONDS]\n", stderr);
		return 2;
	}
	batch = strtoull(argv[2], NULL, 10);
	least_ns = argc > 3 ? atof(argv[3]) * 1e9 : 0;

	start = now_ns();
	do {
		for (uint64_t i = 0; i < batch; i++)
			workload->call();
		calls += batch;
		elapsed = now_ns() - start;
	} while (elapsed < least_ns);
	printf("{\"calls\": %llu, \"ns\": %llu}\n", (unsigned long long)calls, (unsigned long long)elapsed);
	return 0;
}
