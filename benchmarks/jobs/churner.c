/* churner FOLDER RATE SECONDS: create and delete a file there, so many times a second. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double start = now(), rate = atof(argv[2]), seconds = atof(argv[3]), elapsed;
	char path[4096];

	for (long done = 0; (elapsed = now() - start) < seconds; done++) {
		if (done / rate > elapsed)
			usleep((done / rate - elapsed) * 1e6 + 2000);
		snprintf(path, sizeof(path), "%s/%ld.tmp", argv[1], done);
		close(open(path, O_CREAT | O_WRONLY, 0600));
		unlink(path);
	}
	return 0;
}
