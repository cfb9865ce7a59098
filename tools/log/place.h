/*
 * Which file an event is about.
 *
 * A PATH record has the name as the program gave it. That may be relative to the working folder,
 * or to a descriptor, of which the log says nothing: `rm -r` names every file that way. The record
 * of the file's parent has its inode, though, so folders that the log has named before are kept.
 */
#pragma once

#include "event.h"
#include "table.h"

#define FOLDERS_KEPT 16384
#define DEEPEST 16
#define CWD_DESCRIPTOR 0xffffff9c /* AT_FDCWD */
#define HIGHEST_DESCRIPTOR 0xfffff

/* These letters go into a row's key. analysis/logs/kinds.py has them too. */
enum relation {
	NO_FILE = '-',
	AT = 'a', /* the call used this very file */
	CHANGES = 'c', /* it created or deleted this file */
	CHANGES_FOLDER = 'd',
	MISSES = 'm', /* there was no such file, so no watch matches */
	UNDER = 'u', /* some file under this folder, which is / if nothing is known */
	CHANGES_FOLDER_UNDER = 'v',
	MISSES_UNDER = 'w',
};

struct place {
	enum relation relation;
	char path[PATH_ROOM]; /* with no slash at its end, so the root is empty */
};

struct folder {
	uint64_t device, inode, host;
	char path[PATH_ROOM];
};

static inline enum relation loosened(enum relation relation)
{
	if (relation == CHANGES_FOLDER || relation == CHANGES_FOLDER_UNDER)
		return CHANGES_FOLDER_UNDER;
	return relation == MISSES || relation == MISSES_UNDER ? MISSES_UNDER : UNDER;
}

static inline void go_up(char *path)
{
	char *slash = strrchr(path, '/');

	*(slash ? slash : path) = 0;
}

/* Returns false if only a folder on the way fitted. The last part of a name that was cut is left
 * off. */
static inline bool follow(char *path, const char *name, bool is_whole)
{
	struct span rest = span_of(name);
	size_t used = strlen(path);
	int depth = 0;

	for (const char *c = path; *c; c++)
		depth += *c == '/';
	while (length(rest)) {
		struct span part = take_until(&rest, '/');

		if (IS(part, "..")) {
			go_up(path);
			used = strlen(path);
			depth -= depth > 0;
		} else if (length(part) && !IS(part, ".")) {
			if (++depth > DEEPEST || used + length(part) + 2 > PATH_ROOM ||
			    !(is_whole || length(rest)))
				return false;
			path[used++] = '/';
			memcpy(path + used, part.at, length(part));
			path[used += length(part)] = 0;
		}
	}
	return is_whole;
}

struct resolver {
	struct folder *folders;
	struct table *open_folders; /* those that anyone may write to */
	const struct event *event;
	uint64_t host;
};

static inline struct folder *slot_for(const struct resolver *by, const struct name *name)
{
	return &by->folders[(name->inode + 7919 * name->device + by->host) % FOLDERS_KEPT];
}

static inline struct folder *known_folder(const struct resolver *by, const struct name *name)
{
	struct folder *folder = name && name->inode ? slot_for(by, name) : NULL;

	if (folder && folder->inode == name->inode && folder->device == name->device &&
	    folder->host == by->host)
		return folder;
	return NULL;
}

static inline void learn(const struct resolver *by, const struct name *name, const char *path)
{
	struct folder *folder = slot_for(by, name);

	folder->device = name->device;
	folder->inode = name->inode;
	folder->host = by->host;
	strcpy(folder->path, path);
	if (name->is_open_to_all && *path) {
		make_room(by->open_folders);
		add_to(by->open_folders, span_of(path), SPAN("\t"), &(struct sums){ .count = 1 });
	}
}

static inline const char *last_part(const char *name)
{
	const char *end = name + strlen(name);

	while (end > name && end[-1] == '/')
		end--;
	while (end > name && end[-1] != '/')
		end--;
	return end;
}

/* Such as /proc/self/fd/3, which leads somewhere else for each process, and from call to call. */
static inline bool is_through_a_process(const char *name)
{
	struct span rest = span_of(name);

	if (SKIP(&rest, "/dev/fd/") || SKIP(&rest, "/dev/std"))
		return true;
	if (!SKIP(&rest, "/proc/"))
		return false;
	take_until(&rest, '/');
	if (SKIP(&rest, "task/"))
		take_until(&rest, '/');
	return SKIP(&rest, "fd/") || SKIP(&rest, "root/") || SKIP(&rest, "cwd/") || IS(rest, "exe");
}

/* `start` is the argument that holds the call's descriptor, if it takes one. */
static inline void resolve(const struct resolver *by, const struct name *name,
			   const struct name *parent, uint64_t start, struct place *place)
{
	bool is_relative = *name->text != '/', is_exact;
	struct folder *folder;

	*place->path = 0;
	if (is_relative ? start <= HIGHEST_DESCRIPTOR || !*name->text
			: is_through_a_process(name->text)) {
		if ((folder = known_folder(by, parent))) {
			strcpy(place->path, folder->path);
			is_exact = follow(place->path, last_part(name->text), name->is_whole) &&
				   *name->text;
		} else if ((is_exact = name->is_folder && name->role != CHANGED &&
				       (folder = known_folder(by, name)))) {
			strcpy(place->path, folder->path);
		}
	} else {
		is_exact = !is_relative ||
			   (*by->event->cwd == '/' &&
			    follow(place->path, by->event->cwd, by->event->cwd_is_whole));
		is_exact = is_exact && follow(place->path, name->text, name->is_whole);
	}
	place->relation = AT;
	if (name->role == CHANGED)
		place->relation = name->is_folder ? CHANGES_FOLDER : CHANGES;
	else if (name->role == NOT_FOUND && !parent)
		place->relation = MISSES;
	if (!is_exact) {
		place->relation = loosened(place->relation);
		if (name->role == CHANGED && (folder = known_folder(by, name)))
			folder->inode =
				0; /* its number now belongs to a file whose place is unknown */
		return;
	}
	if (name->is_folder)
		learn(by, name, place->path);
	if (parent) {
		char above[PATH_ROOM];

		go_up(strcpy(above, place->path));
		learn(by, parent, above);
	}
}

/* Two names, as in a rename, become the folder that holds both. */
static inline void widen(struct place *place, const struct place *other)
{
	size_t used;

	if (place->relation != CHANGES_FOLDER)
		place->relation = other->relation;
	if (!strcmp(place->path, other->path))
		return;
	place->relation = loosened(place->relation);
	while (used = strlen(place->path), strncmp(place->path, other->path, used) ||
						   (other->path[used] && other->path[used] != '/'))
		go_up(place->path);
}

static inline void find_place(const struct resolver *by, struct place *place)
{
	const struct event *event = by->event;
	const uint64_t *arguments = event->caller.arguments;
	const struct name *first = NULL, *last = NULL, *absent = NULL, *parents[2] = {};
	uint64_t start = arguments[0];
	struct place other;

	for (const struct name *name = event->names; name < event->names + event->names_used;
	     name++) {
		if (name->role == PARENT)
			parents[parents[0] != NULL] = name;
		else if (name->role == NOT_FOUND)
			absent = name;
		else if (first)
			last = name;
		else
			first = name;
	}
	if (first && absent && arguments[1] <= HIGHEST_DESCRIPTOR)
		start = arguments[1]; /* symlinkat, whose first argument is the link's target */
	*place = (struct place){ NO_FILE };
	if (first && last && !event->runs_a_program && parents[0]) { /* a rename or a link */
		bool takes_descriptors =
			start <= HIGHEST_DESCRIPTOR || (uint32_t)start == CWD_DESCRIPTOR;

		resolve(by, first, first->role == CHANGED ? parents[0] : NULL, start, place);
		resolve(by, last, parents[parents[1] != NULL],
			takes_descriptors ? arguments[2] : start, &other);
		widen(place, &other);
	} else if (first || absent) {
		resolve(by, first ? first : absent, parents[0], start, place);
	} else if (parents[0]) { /* the call failed, having found the folder */
		resolve(by, parents[0], NULL, start, place);
		place->relation = UNDER;
	}
}
