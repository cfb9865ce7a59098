/*
 * Finding the record in a line, whichever program wrote it down:
 *
 *   auditd   [node=web1 ]type=PATH msg=audit(1700000000.123:45): item=0 ...
 *   syslog   Nov 14 22:13:20 web1 audispd: type=PATH msg=audit(1700000000.123:45): item=0 ...
 *   dmesg    [  12.345678] audit: type=1302 audit(1700000000.123:45): item=0 ...
 *   journal  Nov 14 22:13:20 web1 audit[99]: PATH item=0 ...
 */
#pragma once

#include <time.h>

#include "text.h"

#define LONGEST_PREFIX 1024
#define LONGEST_TYPE 40
#define LAST_SECOND 221845392000 /* the year 9000 */
#define ENRICHED_MARK 0x1d
#define NO_SERIAL (-1)

struct record {
	struct span node, type, fields, enriched;
	int64_t ms;
	int64_t serial; /* the journal shows none */
	bool time_is_guessed;
};

/* The time that the last prefix gave, since working one out is slow and most lines repeat it. */
struct prefix_clock {
	char text[64];
	int64_t ms;
	bool is_guessed;
	int64_t near_s; /* the latest time that a record itself gave, or 0 */
};

static inline bool is_type(struct span type)
{
	for (const char *c = type.at; c < type.end; c++)
		if (!(*c >= 'A' && *c <= 'Z') && digit_of(*c, 10) < 0 && *c != '_' && *c != '[' &&
		    *c != ']')
			return false;
	return length(type) && length(type) <= LONGEST_TYPE;
}

/* The kernel's log has numbers. These are the types that the scanner itself must tell apart. */
static inline struct span named_type(struct span type)
{
	static const char *const names[] = {
		[0] = "SYSCALL", [2] = "PATH", [5] = "CONFIG_CHANGE", [6] = "SOCKADDR", [7] = "CWD",
		[9] = "EXECVE",	 [20] = "EOE", [27] = "PROCTITLE",    [36] = "URINGOP",
	};
	uint64_t number;

	if (is_number(type, 10, &number) && number - 1300 < sizeof(names) / sizeof(*names) &&
	    names[number - 1300])
		return span_of(names[number - 1300]);
	return type;
}

/* Step over the time that syslog or the journal put first, and return it. */
static inline struct span take_time(struct span *prefix)
{
	struct span time, word;

	if (SKIP(prefix, "<"))
		take_until(prefix, '>');
	SKIP(prefix, "1 "); /* the version, in RFC 5424 */
	time = word = take_word(prefix);
	if (length(word) == 3 && digit_of(*word.at, 10) < 0) { /* a month or a weekday */
		bool has_zone = length(take_word(prefix)) == sizeof("2023-11-14") - 1;

		time.end = take_word(prefix).end;
		if (has_zone)
			time.end = take_word(prefix).end;
	}
	return time;
}

static inline struct span host_in(struct span prefix)
{
	struct span time = take_time(&prefix), host = take_word(&prefix);
	bool is_syslog = length(time) && *time.at != '[' && time.end[-1] != ':';

	return is_syslog && length(host) && host.end[-1] != ':' ? host : SPAN("");
}

/*
 * A time with no zone is local. One with no year is the nearest to the records around it, or with
 * no such records, the latest such day that has come.
 */
static inline int64_t seconds_of(const char *text, const char **rest, struct prefix_clock *clock)
{
	time_t latest = clock->near_s ? clock->near_s + 182 * 86400 : time(NULL) + 86400, found;
	struct tm parts = { .tm_isdst = -1 }, today, zone = {};
	struct span digits = span_of(text);
	uint64_t number;

	clock->is_guessed = false;
	if (take_number(&digits, 10, &number) && *(*rest = digits.at) == '.')
		return number;
	if ((*rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts)) ||
	    (*rest = strptime(text, "%a %Y-%m-%d %H:%M:%S", &parts))) {
		const char *after = *rest + strspn(*rest, ".0123456789 ");

		if (!strcmp(after, "UTC") || strptime(after, "%z", &zone))
			return timegm(&parts) - zone.tm_gmtoff;
		clock->is_guessed = true;
		return mktime(&parts);
	}
	if (!(*rest = strptime(text, "%b %d %H:%M:%S", &parts)))
		return -1;
	clock->is_guessed = true;
	parts.tm_year = localtime_r(&latest, &today)->tm_year;
	today = parts;
	if ((found = mktime(&today)) <= latest)
		return found;
	parts.tm_year--;
	return mktime(&parts);
}

/* Negative if the line does not begin with a time. */
static inline int64_t time_of_line(struct prefix_clock *clock, struct span line)
{
	struct span time = take_time(&line), fraction;
	const char *rest;
	int64_t seconds;

	if (!length(time))
		return -1;
	if (equal(time, span_of(clock->text)))
		return clock->ms;
	COPY_TEXT(clock->text, time);
	seconds = seconds_of(clock->text, &rest, clock);
	clock->ms = seconds < 0 || seconds >= LAST_SECOND ? -1 : 1000 * seconds;
	if (clock->ms >= 0 && (fraction = span_of(rest), SKIP(&fraction, ".")))
		for (int unit = 100; unit && digit_of(*fraction.at, 10) >= 0; unit /= 10)
			clock->ms += unit * digit_of(*fraction.at++, 10);
	return clock->ms;
}

/* From the type's name on: `PATH msg=audit(1700000000.123:45): `. */
static inline bool read_stamp(struct span text, struct record *record)
{
	uint64_t seconds, ms, serial;
	const char *fraction;

	record->type = named_type(take_until(&text, ' '));
	SKIP(&text, "msg=");
	if (!SKIP(&text, "audit(") || !take_number(&text, 10, &seconds) || !SKIP(&text, "."))
		return false;
	fraction = text.at;
	if (!take_number(&text, 10, &ms) || text.at - fraction != 3 || !SKIP(&text, ":") ||
	    !take_number(&text, 10, &serial) || !SKIP(&text, ")"))
		return false;
	SKIP(&text, ":");
	record->ms = 1000 * seconds + ms;
	record->serial = serial;
	record->fields = text;
	return seconds < LAST_SECOND && serial <= UINT32_MAX && is_type(record->type);
}

/* The first stamp counts, since a program's own message may quote a whole record. */
static inline bool read_stamped(struct span line, struct span start, struct record *record)
{
	const char *type, *node;
	struct span prefix;

	while ((type = FIND(start, "type="))) {
		start.at = type + strlen("type=");
		if (read_stamp((struct span){ start.at, line.end }, record))
			break;
	}
	if (!type)
		return false;
	prefix = (struct span){ line.at, type };
	if ((node = FIND(prefix, "node="))) {
		prefix.at = node + strlen("node=");
		record->node = take_until(&prefix, ' ');
		return true;
	}
	record->node = length(prefix) ? host_in(prefix) : prefix;
	/* Otherwise this record follows the start of another, whose end and line end were lost. */
	return !FIND(prefix, "audit(");
}

static inline bool read_journal(struct prefix_clock *clock, struct span line, struct record *record)
{
	struct span rest = line, tag;
	uint64_t pid;

	take_time(&rest);
	record->node = take_word(&rest);
	tag = take_word(&rest);
	if (!SKIP(&tag, "audit") ||
	    (SKIP(&tag, "[") && !(take_number(&tag, 10, &pid) && SKIP(&tag, "]"))))
		return false;
	record->type = take_word(&rest);
	record->fields = rest;
	record->serial = NO_SERIAL;
	if (!IS(tag, ":") || !is_type(record->type) || (record->ms = time_of_line(clock, line)) < 0)
		return false;
	record->time_is_guessed = clock->is_guessed;
	return true;
}

static inline bool read_record(struct prefix_clock *clock, struct span line, struct record *record)
{
	struct span start = { line.at,
			      length(line) > LONGEST_PREFIX ? line.at + LONGEST_PREFIX : line.end };
	struct span plain = line;
	bool is_from_auditd = SKIP(&plain, "type=") || SKIP(&plain, "node=");

	record->time_is_guessed = false;
	if (!(!is_from_auditd && read_journal(clock, line, record)) &&
	    !read_stamped(line, start, record))
		return false;
	record->enriched = record->fields;
	record->fields = take_until(&record->enriched, ENRICHED_MARK);
	return true;
}
