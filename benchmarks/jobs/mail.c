/*
 * A mail queue: `mail N` spools N messages, and starts a filter for some.
 *
 * It reaches its queue through a link and a descriptor, so no name that it gives shows /var/spool.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char body[2048];
	int messages = atoi(argv[1]), queue = open("/var/mailq/", O_RDONLY | O_DIRECTORY);
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int n = 0; n < messages; n++) {
		char draft[64], queued[64];
		int file;

		snprintf(draft, sizeof(draft), "incoming/%08lX", random());
		snprintf(queued, sizeof(queued), "/var/mailq/active/%s",
			 draft + sizeof("incoming"));
		file = openat(queue, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
		write(file, body, sizeof(body));
		fchmod(file, 0640);
		close(file);
		if (renameat(queue, draft, AT_FDCWD, queued))
			return 1;
		close(open(queued, O_RDONLY));
		close(open("/tmp/mail.scratch", O_WRONLY | O_CREAT | O_TRUNC,
			   0600)); /* it is not watched */
		if (random() % 10 == 0) {
			if (!vfork())
				_exit(execl("/usr/bin/true", "filter", "--check", queued, NULL));
			wait(NULL);
		}
		unlink(queued);
		for (volatile int work = 0; work < 200000; work++)
			continue;
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("mail: %.1f tps\n",
	       messages / (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9));
	return 0;
}
