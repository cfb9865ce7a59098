/* A web front end: `web N` serves N requests, each with a file read and some with a back-end call.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char buffer[4096];

/* Both ends are this process, so that one count of requests measures all of the work. */
static void exchange(int listener, struct sockaddr_in *address, int flags)
{
	struct linger at_once = { 1, 0 };
	int client = socket(AF_INET, SOCK_STREAM, 0), server;

	setsockopt(client, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	if (connect(client, (void *)address, sizeof(*address)))
		exit(1);
	server = flags ? accept4(listener, NULL, NULL, flags) : accept(listener, NULL, NULL);
	write(client, buffer, 200);
	read(server, buffer, 200);
	close(client);
	close(server);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int requests = atoi(argv[1]), listener = socket(AF_INET, SOCK_STREAM, 0);
	int log = open("/dev/null", O_WRONLY);
	socklen_t size = sizeof(address);
	struct timespec start, end;
	struct stat facts;

	bind(listener, (void *)&address, size);
	getsockname(listener, (void *)&address, &size);
	listen(listener, 16);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int n = 0; n < requests; n++) {
		int page = open("/srv/www/index.html", O_RDONLY);

		fstat(page, &facts);
		read(page, buffer, sizeof(buffer));
		close(page);
		stat("/srv/www/index.html.gz", &facts);
		if (random() % 4 == 0)
			exchange(listener, &address, random() % 5 ? 0 : SOCK_CLOEXEC);
		write(log, buffer, 120);
		for (volatile int work = 0; work < 25000; work++)
			continue;
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("web: %.1f tps\n",
	       requests / (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9));
	return 0;
}
