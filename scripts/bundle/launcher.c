/* The start of the copies that carry their own interpreter.
 *
 * executable.py compiles this and appends an archive of bytecode to it. The launcher loads Python,
 * shuts it off from the host's settings, and hands over to boot.py. In a package, the libraries
 * lie in a folder beside this program's. In the single file they are in the archive too.
 */
#include <Python.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

/* Written by executable.py: SINGLE_FILE, LIBPYTHON with its offset and size, and FROZEN_MODULES. */
#include "contents.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10
#endif

/* Python is loaded at run time, so each of its symbols is looked up by name. */
#define PY(name) ((typeof(&name))dlsym(python, #name))

static void *python;
/* This program's file. It stays open, so a process keeps its own bytecode through an upgrade. */
static int own_file;

static void fail(const char *action, const char *reason, const char *fix)
{
	fprintf(stderr, "auditlens: cannot %s: %s\n  fix: %s\n", action, reason, fix);
	exit(2);
}

/* A part of this program's file, as a file that is in no folder and that nobody can change. */
static int copy_to_memory(const char *name, off_t offset, size_t size, int is_program)
{
	int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	int copy = is_program ? memfd_create(name, flags | MFD_EXEC) : -1;

	if (copy < 0) /* before Linux 6.3 there is no MFD_EXEC, and a later one may forbid it */
		copy = memfd_create(name, flags);
	if (copy < 0)
		return -1;
	while (size) {
		ssize_t sent = sendfile(copy, own_file, &offset, size);

		if (!sent)
			fail("read its own file", "it is cut short", "copy it again");
		if (sent < 0)
			break;
		size -= sent;
	}
	if (size || fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK)) {
		close(copy);
		return -1;
	}
	return copy;
}

/* The module _auditlens_launcher, which has what boot.py cannot do before it can load a library. */

static PyObject *py_copy_to_memory(PyObject *module, PyObject *arguments)
{
	const char *name;
	long offset, size;
	int is_program, copy;

	if (!PY(PyArg_ParseTuple)(arguments, "sllp", &name, &offset, &size, &is_program))
		return NULL;
	copy = copy_to_memory(name, offset, size, is_program);
	if (copy < 0)
		return PY(PyErr_SetFromErrno)(*PY(PyExc_OSError));
	return PY(PyLong_FromLong)(copy);
}

static PyObject *py_load_library(PyObject *module, PyObject *arguments)
{
	const char *path;

	if (!PY(PyArg_ParseTuple)(arguments, "y", &path))
		return NULL;
	if (!dlopen(path, RTLD_NOW)) {
		char reason[2 * PATH_MAX]; /* the next dlsym frees what dlerror gives */

		snprintf(reason, sizeof(reason), "%s", dlerror());
		return PY(PyErr_Format)(*PY(PyExc_OSError), "%s", reason);
	}
	return PY(Py_BuildValue)("");
}

static PyObject *make_module(void)
{
	static PyMethodDef functions[] = {
		{"copy_to_memory", py_copy_to_memory, METH_VARARGS},
		{"load_library", py_load_library, METH_VARARGS},
		{NULL},
	};
	static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_auditlens_launcher", NULL, 0, functions};

	return PY(PyModuleDef_Init)(&module);
}

static void load_python(const char *root)
{
	const char *fix = "install the package again";
	char path[2 * PATH_MAX];

	if (SINGLE_FILE) {
		int copy = copy_to_memory(LIBPYTHON, LIBPYTHON_OFFSET, LIBPYTHON_SIZE, 0);

		fix = "where a policy forbids code in memory, install the .deb or the .rpm";
		if (copy < 0)
			fail("copy its interpreter into memory", strerror(errno), fix);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	} else {
		snprintf(path, sizeof(path), "%s/lib/%s", root, LIBPYTHON);
	}
	python = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	if (!python)
		fail("load its interpreter", dlerror(), fix);
}

static void check(PyStatus status)
{
	if (PY(PyStatus_Exception)(status))
		PY(Py_ExitStatusException)(status);
}

/* An isolated Python ignores PYTHON* variables, the user's site-packages and the current folder. */
static void start_python(const char *program, const char *root, int argc, char **argv)
{
	PyPreConfig early;
	PyConfig config;
	char command[80];

	PY(PyPreConfig_InitIsolatedConfig)(&early);
	early.utf8_mode = 1;
	check(PY(Py_PreInitialize)(&early));
	*PY(PyImport_FrozenModules) = FROZEN_MODULES;
	PY(PyImport_AppendInittab)("_auditlens_launcher", make_module);

	PY(PyConfig_InitIsolatedConfig)(&config);
	config.install_signal_handlers = 1;
	config.site_import = 0;
	config.write_bytecode = 0;
	config.module_search_paths_set = 1; /* to none: boot.py finds the modules */
	snprintf(command, sizeof(command), "import _auditlens_boot as boot; boot.main(%d)", own_file);
	check(PY(PyConfig_SetBytesString)(&config, &config.run_command, command));
	check(PY(PyConfig_SetBytesString)(&config, &config.executable, program));
	check(PY(PyConfig_SetBytesString)(&config, &config.home, root));
	check(PY(PyConfig_SetBytesArgv)(&config, argc, argv));
	check(PY(Py_InitializeFromConfig)(&config));
	PY(PyConfig_Clear)(&config);
}

int main(int argc, char **argv)
{
	static char program[PATH_MAX], root[PATH_MAX];

	own_file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (own_file < 0 || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		fail("read /proc/self/exe", strerror(errno), "mount /proc, and give auditlens the mode 755");
	/* A package has ROOT/bin/auditlens. The single file stands for the root itself. */
	strcpy(root, program);
	for (int level = 0; !SINGLE_FILE && level < 2 && strrchr(root, '/'); level++)
		*strrchr(root, '/') = '\0';

	load_python(root);
	start_python(program, root, argc, argv);
	return PY(Py_RunMain)();
}
