/* What the records of one event say, put together. */
#pragma once

#include <sys/stat.h>

#include "line.h"

#define PATH_ROOM 320
#define HOST_ROOM 128
#define MOST_NAMES 6
#define UNKNOWN (-1)

enum role { PLAIN, PARENT, CHANGED /* created or deleted */, NOT_FOUND };

/* A PATH record. */
struct name {
	uint64_t device, inode; /* the inode is 0 if the file was not found */
	enum role role;
	bool is_folder, is_open_to_all, is_whole;
	char text[PATH_ROOM];
};

/* Numbers that no record gave are UNKNOWN. */
struct caller {
	int64_t arch, syscall, success, pid, auid, uid, euid;
	uint64_t arguments[3];
	struct value comm, exe, key;
};

struct event {
	int64_t ms, serial;
	struct event *next_alike; /* in the chain of open events that share a hash */
	int64_t records, bytes, call_bytes;
	struct caller caller; /* its strings are copied below, since their line does not last */
	bool has_call, has_two_calls, began_with_call, has_own_type, runs_a_program,
		from_user_space, cwd_is_whole;
	int names_used;
	char node[HOST_ROOM], type[LONGEST_TYPE + 8], comm[80], change[32], user[48], login[48];
	char key[PATH_ROOM], exe[PATH_ROOM], cwd[PATH_ROOM];
	struct name names[MOST_NAMES];
};

static const struct caller NO_CALLER = {
	UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
};

static inline void start_event(struct event *event, const struct record *record)
{
	memset(event, 0, offsetof(struct event, node));
	*event->comm = *event->change = *event->user = *event->login = 0;
	*event->key = *event->exe = *event->cwd = 0;
	event->ms = record->ms;
	event->serial = record->serial;
	event->caller = NO_CALLER;
	COPY_TEXT(event->node, record->node);
	COPY_TEXT(event->type, record->type);
}

/* Where a record repeats a field, the first counts. */
static inline void keep_number(int64_t *field, struct span value, int base)
{
	uint64_t number;

	if (*field == UNKNOWN && is_number(value, base, &number) && number <= UINT32_MAX)
		*field = number;
}

static inline void keep_value(struct value *field, struct span word)
{
	struct value value;

	if (!field->text.at && read_value(word, &value))
		*field = value;
}

static inline void read_caller(struct span fields, struct caller *caller)
{
	*caller = NO_CALLER;
	while (length(fields) && !caller->key.text.at) {
		struct span value = take_word(&fields);

		if (SKIP(&value, "arch="))
			keep_number(&caller->arch, value, 16);
		else if (SKIP(&value, "syscall="))
			keep_number(&caller->syscall, value, 10);
		else if (SKIP(&value, "success="))
			caller->success = IS(value, "yes") ? 1 : IS(value, "no") ? 0 : UNKNOWN;
		else if (SKIP(&value, "a0=") || SKIP(&value, "a1=") || SKIP(&value, "a2="))
			is_number(value, 16, &caller->arguments[value.at[-2] - '0']);
		else if (SKIP(&value, "pid="))
			keep_number(&caller->pid, value, 10);
		else if (SKIP(&value, "auid="))
			keep_number(&caller->auid, value, 10);
		else if (SKIP(&value, "uid="))
			keep_number(&caller->uid, value, 10);
		else if (SKIP(&value, "euid="))
			keep_number(&caller->euid, value, 10);
		else if (SKIP(&value, "comm="))
			keep_value(&caller->comm, value);
		else if (SKIP(&value, "exe="))
			keep_value(&caller->exe, value);
		else if (SKIP(&value, "key="))
			keep_value(&caller->key, value);
	}
}

static inline bool is_whole_call(const struct caller *caller)
{
	return caller->arch != UNKNOWN && caller->syscall != UNKNOWN && caller->auid != UNKNOWN &&
	       caller->uid != UNKNOWN && caller->exe.text.at && caller->key.text.at;
}

static inline bool read_name(struct span fields, struct name *name)
{
	struct value text = {};
	uint64_t minor, mode = 0;

	memset(name, 0, offsetof(struct name, text));
	while (length(fields)) {
		struct span value = take_word(&fields);

		if (SKIP(&value, "name=")) {
			keep_value(&text, value);
		} else if (SKIP(&value, "inode=")) {
			is_number(value, 10, &name->inode);
		} else if (SKIP(&value, "dev=")) {
			if (take_number(&value, 16, &name->device) && SKIP(&value, ":") &&
			    is_number(value, 16, &minor))
				name->device = name->device << 32 | minor;
		} else if (SKIP(&value, "mode=")) {
			is_number(value, 8, &mode);
		} else if (SKIP(&value, "nametype=") || SKIP(&value, "objtype=")) {
			if (SKIP(&value, "PARENT"))
				name->role = PARENT;
			else if (SKIP(&value, "CREATE") || SKIP(&value, "DELETE"))
				name->role = CHANGED;
			break;
		}
	}
	if (!text.text.at)
		return false;
	name->is_folder = S_ISDIR(mode);
	name->is_open_to_all = mode & S_IWOTH;
	if (!name->inode && name->role != PARENT)
		name->role = NOT_FOUND;
	name->is_whole = COPY_VALUE(name->text, text);
	return true;
}

/* The fields of a record that the scanner reads, before the record joins its event. */
struct details {
	struct caller caller;
	struct name name;
	struct value cwd;
};

/* These only ever go with a SYSCALL record, and say nothing of who made the call. */
static inline bool describes_a_call(struct span type)
{
	return IS(type, "PATH") || IS(type, "PROCTITLE") || IS(type, "CWD") || IS(type, "EOE") ||
	       IS(type, "EXECVE") || IS(type, "SOCKADDR") || IS(type, "OBJ_PID") ||
	       IS(type, "IPC") || IS(type, "BPRM_FCAPS") || IS(type, "MMAP") || IS(type, "OPENAT2");
}

/* No string that the kernel writes holds a space, so this is the start of another line. */
static inline bool has_stamp(struct span text)
{
	for (const char *found; (found = FIND(text, "audit(")); text.at = found + 1)
		if ((found > text.at && found[-1] == ' ') ||
		    (found - text.at >= 5 && !memcmp(found - 5, " msg=", 5)))
			return true;
	return false;
}

/* A program's own message may say anything. Only its name for itself is taken, as aureport does. */
static inline bool read_message(struct span fields, const char *message, struct caller *caller)
{
	struct span kernels = { fields.at, message },
		    programs = { message + strlen(" msg='"), fields.end };
	struct caller claimed;

	read_caller(kernels, caller);
	read_caller(programs, &claimed);
	caller->exe = claimed.exe;
	caller->comm = claimed.comm;
	return !has_stamp(kernels) && (!has_stamp(programs) || fields.end[-1] == '\'');
}

/* False if the record is damaged. */
static inline bool read_details(const struct record *record, struct details *details)
{
	struct span fields = record->fields, word;
	bool is_call = IS(record->type, "SYSCALL");
	const char *message;

	if (!is_call && !describes_a_call(record->type) && (message = FIND(fields, " msg='")))
		return read_message(fields, message, &details->caller);
	if (has_stamp(fields))
		return false;
	if (IS(record->type, "PATH"))
		return read_name(fields, &details->name);
	if (IS(record->type, "CWD")) {
		word = take_word(&fields);
		return SKIP(&word, "cwd=") && read_value(word, &details->cwd);
	}
	if (describes_a_call(record->type))
		return true;
	read_caller(fields, &details->caller);
	return !is_call || is_whole_call(&details->caller);
}

/* ENRICHED logs name the users: `AUID="alice" UID="root"`. */
static inline void keep_user_names(struct event *event, struct span enriched)
{
	while (length(enriched) && !(*event->user && *event->login)) {
		struct span word = take_word(&enriched);

		if (SKIP(&word, "UID=\""))
			COPY_TEXT(event->user, take_until(&word, '"'));
		else if (SKIP(&word, "AUID=\""))
			COPY_TEXT(event->login, take_until(&word, '"'));
	}
}

static inline void keep_caller(struct event *event, const struct record *record,
			       const struct caller *caller)
{
	bool has_rules_key = IS(record->type, "SYSCALL") || IS(record->type, "CONFIG_CHANGE") ||
			     IS(record->type, "URINGOP");

	if (has_rules_key && length(caller->key.text))
		COPY_VALUE(event->key, caller->key);
	if (event->has_call)
		return;
	event->caller = *caller;
	if (caller->exe.text.at)
		COPY_VALUE(event->exe, caller->exe);
	if (caller->comm.text.at)
		COPY_VALUE(event->comm, caller->comm);
	keep_user_names(event, record->enriched);
}

/* Such as "add_rule", or "audit_enabled=2" for a setting. */
static inline void keep_change(struct event *event, struct span fields)
{
	if (FIND(fields, " res=0"))
		return;
	while (length(fields)) {
		struct span word = take_word(&fields), setting = word;

		if (SKIP(&word, "op=") || SKIP(&setting, "audit_"))
			COPY_TEXT(event->change, word);
	}
}

static inline void join(struct event *event, const struct record *record,
			const struct details *details, size_t bytes)
{
	struct span type = record->type;
	bool is_call = IS(type, "SYSCALL");

	event->began_with_call |= is_call && !event->records;
	event->records++;
	event->bytes += bytes;
	if (is_call || event->began_with_call || describes_a_call(type)) {
		event->call_bytes += bytes;
	} else if (!event->has_own_type) {
		/* The kernel or a program raised this event, whatever the rules say. */
		event->has_own_type = true;
		event->from_user_space = FIND(record->fields, " msg='");
		COPY_TEXT(event->type, type);
		keep_caller(event, record, &details->caller);
	}
	if (is_call) {
		keep_caller(event, record, &details->caller);
		event->has_two_calls |= event->has_call;
		event->has_call = true;
		if (!event->has_own_type)
			COPY_TEXT(event->type, type);
	} else if (IS(type, "PATH")) {
		if (event->names_used < MOST_NAMES)
			memcpy(&event->names[event->names_used++], &details->name,
			       offsetof(struct name, text) + strlen(details->name.text) + 1);
	} else if (IS(type, "CWD")) {
		event->cwd_is_whole = COPY_VALUE(event->cwd, details->cwd);
	} else if (IS(type, "EXECVE")) {
		event->runs_a_program = true;
	} else if (IS(type, "CONFIG_CHANGE")) {
		keep_change(event, record->fields);
	}
}
