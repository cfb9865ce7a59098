/*
 * Make one syscall as a given user. The lab's rule trials run this in a guest.
 *
 *     caller COMPAT NUMBER PRIVILEGED PERSONALITY UID EUID SUID FSUID GID EGID SGID FSGID A0..A5
 *
 * An argument is a number, or x and hexadecimal bytes: a pointer to them that fits in 32 bits.
 * With any other count of arguments it does nothing, and so serves as a program to execute.
 */
#define _GNU_SOURCE
#include <linux/capability.h>
#include <linux/securebits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COMPAT = 1, NUMBER, PRIVILEGED, PERSONALITY, UID, GID = UID + 4, ARGUMENT = GID + 4 };
enum { ARGUMENTS = 6, WORDS = ARGUMENT + ARGUMENTS, BUFFER = 8192, LOW_ADDRESS = 0x30000000 };

static long value_of(const char *word, unsigned char *buffer)
{
	if (*word++ != 'x')
		return strtol(word - 1, NULL, 10);
	for (int n = 0; n < BUFFER && sscanf(word + 2 * n, "%2hhx", buffer + n) == 1; n++)
		;
	return (long)buffer;
}

static int become(const long *v)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[2] = { 0 };

	if (v[PERSONALITY])
		personality(v[PERSONALITY]);
	if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP | SECBIT_NOROOT) ||
	    setresgid(v[GID], v[GID + 1], v[GID + 2]) || setresuid(v[UID], v[UID + 1], v[UID + 2]))
		return -1;
	setfsgid(v[GID + 3]);
	setfsuid(v[UID + 3]);
	return v[PRIVILEGED] ? 0 : syscall(SYS_capset, &header, none);
}

int main(int argc, char **argv)
{
	long v[WORDS], *a = v + ARGUMENT;
	unsigned char *low;

	if (argc != WORDS)
		return 0;
	low = mmap((void *)LOW_ADDRESS, WORDS * BUFFER, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	for (int n = 1; n < WORDS; n++)
		v[n] = value_of(argv[n], low + n * BUFFER);
	if (become(v))
		return 1;
	if (!v[COMPAT])
		syscall(v[NUMBER], a[0], a[1], a[2], a[3], a[4], a[5]);
#ifdef __x86_64__
	else /* the sixth argument goes in the frame pointer, which no constraint can name */
		__asm__ volatile("xchg %7, %%rbp; int $0x80; xchg %7, %%rbp"
				 : "=a"(v[0])
				 : "a"(v[NUMBER]), "b"(a[0]), "c"(a[1]), "d"(a[2]), "S"(a[3]),
				   "D"(a[4]), "r"(a[5])
				 : "r8", "r9", "r10", "r11", "memory");
#endif
	_exit(0);
}
