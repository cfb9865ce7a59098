/* A container runtime's bookkeeping: `runtime N` starts and stops N containers' state folders. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TASKS "/run/containerd/io.containerd.runtime.v2.task/k8s.io"

int main(int argc, char **argv)
{
	for (int n = 0; n < atoi(argv[1]); n++) {
		char task[256], draft[300], state[300];
		int folder;

		snprintf(task, sizeof(task), TASKS "/%016lx%016lx", random() * random(),
			 random() * random());
		snprintf(draft, sizeof(draft), "%s/.state.tmp", task);
		snprintf(state, sizeof(state), "%s/state.json", task);
		mkdir(task, 0700);
		close(open(draft, O_WRONLY | O_CREAT, 0600));
		rename(draft, state);
		/* As Go's RemoveAll does, it names the files by the folder's descriptor. */
		folder = open(task, O_RDONLY | O_DIRECTORY);
		close(openat(folder, "init.pid", O_WRONLY | O_CREAT, 0600));
		unlinkat(folder, "init.pid", 0);
		unlinkat(folder, "state.json", 0);
		close(folder);
		rmdir(task);
		usleep(2000);
	}
	/* The same program, in another watched place, and failing in its own. These must stay
	 * logged. */
	close(open("/etc/containerd/decoy-config", O_WRONLY | O_CREAT, 0600));
	close(open("/run/containerd/decoy-socket", O_WRONLY | O_CREAT, 0600));
	unlink(TASKS "/decoy-absent");
	rmdir(TASKS "/decoy-absent");
	return 0;
}
