/*
 * Repeat one kind of call and print how long that took, as JSON.
 *
 *     loop [-d TREE] [-w BYTES -l LINES] WORKLOAD CALLS [SECONDS]
 *     loop run COMMAND...
 *     loop [-w BYTES -l LINES] modelled CALLS WORKLOAD...
 *     loop hypervisor
 *
 * With SECONDS, batches of CALLS repeat until that much time has passed. TREE holds the files of
 * tools/bench/workloads.py. The work workloads touch LINES cache lines per call, out of BYTES.
 * `modelled` runs each workload between the marks of the lab's cache model.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "clock.h"
#include "marks.h"

#define SOURCE_FILES 512
#define CACHE_LINE 64
#define WARM_UP_CALLS 10

static char paths[2 * SOURCE_FILES][24];
static int zeros;
static volatile char *working_set;
static size_t working_bytes = CACHE_LINE, lines_per_call;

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

static void call_futex(void)
{
	static int word;

	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

static void call_getcpu(void)
{
	unsigned int cpu;

	syscall(SYS_getcpu, &cpu, NULL, NULL);
}

static void call_getcpu_vdso(void)
{
	unsigned int cpu;

	getcpu(&cpu, NULL);
}

static void call_read(void)
{
	char byte;

	if (syscall(SYS_read, zeros, &byte, 1) != 1)
		err(2, "/dev/zero");
}

static void call_open_close(void)
{
	long fd = syscall(SYS_openat, AT_FDCWD, paths[0], O_RDONLY);

	if (fd < 0)
		err(2, "%s", paths[0]);
	syscall(SYS_close, fd);
}

/* Like make, ask after each source file and after a related file that does not exist. */
static void call_stat(void)
{
	static unsigned int next;
	struct stat status;

	syscall(SYS_newfstatat, AT_FDCWD, paths[next++ % (2 * SOURCE_FILES)], &status, 0);
}

static __attribute__((noinline)) void call_work(void)
{
	static size_t position;
	size_t at = position;

	for (size_t line = 0; line < lines_per_call; line++) {
		working_set[at]++;
		at = at + CACHE_LINE < working_bytes ? at + CACHE_LINE : 0;
	}
	position = at;
}

static void call_work_getpid(void)
{
	call_work();
	call_getpid();
}

static const struct workload {
	const char *name;
	void (*call)(void);
} workloads[] = {
	{ "empty", call_empty },
	{ "getpid", call_getpid },
	{ "calibrate", call_calibrate },
	{ "futex", call_futex },
	{ "getcpu", call_getcpu },
	{ "getcpu-vdso", call_getcpu_vdso },
	{ "read", call_read },
	{ "open-close", call_open_close },
	{ "stat", call_stat },
	{ "work", call_work },
	{ "work-getpid", call_work_getpid },
	{ NULL, NULL },
};

/* The same for every workload, so that subtracting the empty loop takes it off. */
static void prepare(void)
{
	for (int i = 0; i < 2 * SOURCE_FILES; i++)
		sprintf(paths[i], "src/%d/%d.%c", i / 2 % 16, i / 2, i % 2 ? 'y' : 'c');
	zeros = open("/dev/zero", O_RDONLY);
	working_set = malloc(working_bytes);
	if (!working_set)
		err(2, "working set");
	memset((char *)working_set, 1, working_bytes);
}

static int report(uint64_t calls, uint64_t ns)
{
	printf("{\"calls\": %llu, \"ns\": %llu}\n", (unsigned long long)calls, (unsigned long long)ns);
	return 0;
}

static int run_command(char **command)
{
	uint64_t start = now_ns();
	int status;

	if (!fork()) {
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
		unsetenv("AUDITLENS_OWN");
		execvp(command[0], command);
		err(127, "%s", command[0]);
	}
	if (wait(&status) < 0)
		err(2, "fork");
	if (status)
		errx(2, "%s failed", command[0]);
	return report(1, now_ns() - start);
}

static const struct workload *find_workload(const char *name)
{
	const struct workload *workload = workloads;

	while (workload->name && strcmp(workload->name, name))
		workload++;
	if (!workload->name)
		errx(2, "%s is not a workload", name);
	return workload;
}

/* Afterwards it stays until its input ends, so that the lab can read where this task lies. */
static int run_modelled(long calls, char **names)
{
	volatile char *marks = mmap((void *)MARK_PAGE, 1, PROT_WRITE,
				    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (marks == MAP_FAILED)
		err(2, "the page of marks");
	for (; *names; names++) {
		void (*call)(void) = find_workload(*names)->call;

		marks[MARK_WARM_UP] = 1;
		for (long i = 0; i < WARM_UP_CALLS; i++)
			call();
		marks[MARK_START] = 1;
		for (long i = 0; i < calls; i++) {
			marks[MARK_CALL] = 1;
			call();
		}
		marks[MARK_STOP] = 1;
	}
	fclose(stdout);
	getchar();
	return 0;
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
	const struct workload *workload;
	uint64_t batch, start, elapsed, least_ns, calls = 0;
	int option;

	if (getenv("AUDITLENS_OWN"))
		prctl(PR_SET_NAME, "auditlens-loop"); /* `top` leaves this name out */
	if (argc == 2 && !strcmp(argv[1], "hypervisor"))
		return print_hypervisor();
	if (argc > 2 && !strcmp(argv[1], "run"))
		return run_command(argv + 2);
	while ((option = getopt(argc, argv, "d:w:l:")) != -1) {
		if (option == 'd' && chdir(optarg))
			err(2, "%s", optarg);
		if (option == 'w')
			working_bytes = strtoull(optarg, NULL, 10);
		if (option == 'l')
			lines_per_call = strtoull(optarg, NULL, 10);
	}
	argv += optind;
	argc -= optind;
	if (argc > 2 && !strcmp(argv[0], "modelled")) {
		if (lines_per_call) /* the lab's own workloads need nothing, and run many times */
			prepare();
		return run_modelled(atol(argv[1]), argv + 2);
	}
	if (argc < 2)
		errx(2, "usage: loop [-d TREE] [-w BYTES -l LINES] WORKLOAD CALLS [SECONDS]");
	workload = find_workload(argv[0]);
	batch = strtoull(argv[1], NULL, 10);
	least_ns = argc > 2 ? atof(argv[2]) * 1e9 : 0;
	prepare();

	start = now_ns();
	do {
		for (uint64_t i = 0; i < batch; i++)
			workload->call();
		calls += batch;
		elapsed = now_ns() - start;
	} while (elapsed < least_ns);
	return report(calls, elapsed);
}
