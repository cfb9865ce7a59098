/*
 * The scanner of audit logs, a small library that scanner.py feeds with text.
 *
 * Lines become records, records join their events, and each event is added to a few tables of fixed
 * size. Every byte is counted once: with an event, or as outside the window, unreadable or other.
 */
#define _GNU_SOURCE
#include <sys/auxv.h>

#include "hosts.h"
#include "kinds.h"
#include "timeline.h"

#define LONGEST_LINE 65536 /* auditd's own limit is under 9,000 */
#define OPEN_EVENTS 1024 /* so many other events may begin between two records of one */
#define CHAINS 4096
#define JOURNAL_EVENTS_SEARCHED 64

enum option { LIST_EVENTS = 1, HIDE_OWN = 2 };
enum output { TABLES, NOTES, EVENTS, OUTPUTS };

struct amount {
	int64_t count, bytes;
};

struct scanner {
	int64_t since_ms, until_ms, newest_ms;
	int options;
	struct buffer partial_line, key, example, outputs[OUTPUTS];
	size_t overlong_bytes;
	struct prefix_clock clock;
	struct amount outside, unreadable, other, cut_off, own, unstamped, guessed_times;
	char unnamed_host[HOST_ROOM];
	struct table kinds, types, open_folders;
	struct hosts hosts;
	struct timeline timeline;
	struct folder folders[FOLDERS_KEPT];
	size_t opened, closed;
	struct event *chains[CHAINS], events[OPEN_EVENTS];
};

static void count(struct amount *amount, size_t bytes)
{
	amount->count++;
	amount->bytes += bytes;
}

static struct span cell(struct scanner *scan, struct span text)
{
	scan->key.used = 0;
	put(&scan->key, text);
	put(&scan->key, SPAN("\t"));
	return contents(&scan->key);
}

static void list_event(struct scanner *scan, const struct event *event, const struct place *place)
{
	struct buffer *out = &scan->outputs[EVENTS];

	put_number(out, event->ms);
	put_number(out, event->serial);
	put_cell(out, event->node);
	put_number(out, event->records);
	put_number(out, event->bytes);
	put_number(out, event->caller.pid);
	put_cell(out, event->comm);
	put_kind(out, event, place);
	end_row(out);
}

static void note_change(struct scanner *scan, const struct event *event)
{
	struct buffer *out = &scan->outputs[NOTES];

	put_cell(out, "change");
	put_number(out, event->ms);
	put_cell(out, event->change);
	put_cell(out, event->key);
	put_number(out, event->caller.auid);
	put_cell(out, event->exe);
	end_row(out);
}

static void add_event(struct scanner *scan, const struct event *event)
{
	struct sums sums = { 1, event->bytes, event->call_bytes, event->ms, event->ms };
	struct resolver resolver = { scan->folders, &scan->open_folders, event,
				     hash_of(span_of(event->node), 0) };
	struct place place;

	if (scan->options & HIDE_OWN && !strncmp(event->comm, "auditlens", strlen("auditlens")))
		return count(&scan->own, event->bytes);
	if (!event->has_call && !event->has_own_type)
		count(&scan->cut_off, event->bytes);
	find_place(&resolver, &place);
	scan->key.used = scan->example.used = 0;
	put_kind(&scan->key, event, &place);
	put_number(&scan->example, event->caller.pid);
	put_cell(&scan->example, event->login);
	put_cell(&scan->example, event->user);
	make_room_for_kinds(&scan->kinds);
	add_to(&scan->kinds, contents(&scan->key), contents(&scan->example), &sums);
	add_to_timeline(&scan->timeline, &scan->key, event->key, &sums);
	add_to_hosts(&scan->hosts, cell(scan, span_of(event->node)), event, &sums);
	if (*event->change)
		note_change(scan, event);
	if (scan->options & LIST_EVENTS)
		list_event(scan, event, &place);
}

static struct event **chain_of(struct scanner *scan, int64_t serial)
{
	return &scan->chains[(uint64_t)serial % CHAINS];
}

static void close_oldest(struct scanner *scan)
{
	struct event *event = &scan->events[scan->closed++ % OPEN_EVENTS];

	if (event->serial != NO_SERIAL) {
		struct event **link = chain_of(scan, event->serial);

		while (*link != event)
			link = &(*link)->next_alike;
		*link = event->next_alike;
	}
	add_event(scan, event);
}

static struct event *open_event(struct scanner *scan, const struct record *record)
{
	struct event *event;

	if (scan->opened - scan->closed == OPEN_EVENTS)
		close_oldest(scan);
	event = &scan->events[scan->opened++ % OPEN_EVENTS];
	start_event(event, record);
	if (record->serial != NO_SERIAL) {
		event->next_alike = *chain_of(scan, record->serial);
		*chain_of(scan, record->serial) = event;
	}
	return event;
}

/* The journal's records are taken to follow each other, as they do unless two CPUs log at once. */
static struct event *event_by_order(struct scanner *scan, const struct record *record,
				    const char *node)
{
	for (size_t back = 1;
	     back <= scan->opened - scan->closed && back <= JOURNAL_EVENTS_SEARCHED; back++) {
		struct event *event = &scan->events[(scan->opened - back) % OPEN_EVENTS];

		if (event->serial != NO_SERIAL || event->from_user_space ||
		    strcmp(event->node, node))
			continue;
		if (describes_a_call(record->type))
			return event;
		/* A record of the kernel's own, such as an AVC, comes before that of its call. */
		return IS(record->type, "SYSCALL") && !event->has_call && event->has_own_type &&
				       event->ms == record->ms
			       ? event
			       : NULL;
	}
	return NULL;
}

static struct event *event_by_stamp(struct scanner *scan, const struct record *record,
				    const char *node)
{
	struct event *event = *chain_of(scan, record->serial);

	while (event && (event->serial != record->serial || event->ms != record->ms ||
			 strcmp(event->node, node)))
		event = event->next_alike;
	return event;
}

static bool is_outside(const struct scanner *scan, int64_t ms)
{
	return ms < scan->since_ms || ms >= scan->until_ms;
}

/* Python looks in a "line" for the messages of the kernel and the daemon about losses. */
static void note(struct scanner *scan, const char *what, struct span line, int64_t ms)
{
	struct buffer *out = &scan->outputs[NOTES];
	char text[512];

	if (ms >= 0 && is_outside(scan, ms))
		return;
	COPY_TEXT(text, line);
	put_cell(out, what);
	put_number(out, ms);
	put_cell(out, text);
	end_row(out);
}

static void take_unreadable(struct scanner *scan, struct span line, size_t bytes)
{
	if (!scan->unreadable.count)
		note(scan, "unreadable", line, UNKNOWN);
	count(&scan->unreadable, bytes);
}

static void take_other_line(struct scanner *scan, struct span line, size_t bytes)
{
	struct span start = line;
	int64_t ms;

	if (SKIP(&start, "type=") || SKIP(&start, "node=") || FIND(line, "audit(") ||
	    FIND(line, " auid="))
		return take_unreadable(scan, line, bytes);
	count(&scan->other, bytes);
	if (FIND(line, "audit") || FIND(line, "audisp") || FIND(line, "imjournal")) {
		ms = time_of_line(&scan->clock, line);
		note(scan, "line", line, ms >= 0 ? ms : scan->newest_ms);
	}
}

static void take_line(struct scanner *scan, struct span line)
{
	size_t bytes = length(line);
	struct details details;
	struct record record;
	struct event *event;
	char node[HOST_ROOM];

	if (bytes > LONGEST_LINE)
		return take_unreadable(scan, line, bytes);
	while (length(line) && (line.end[-1] == '\n' || line.end[-1] == '\r'))
		line.end--;
	SKIP(&line, "\xef\xbb\xbf");
	if (!read_record(&scan->clock, line, &record))
		return take_other_line(scan, line, bytes);
	if (!read_details(&record, &details))
		return take_unreadable(scan, line, bytes);
	scan->newest_ms = record.ms;
	if (record.serial != NO_SERIAL)
		scan->clock.near_s = record.ms / 1000;
	if (is_outside(scan, record.ms))
		return count(&scan->outside, bytes);

	if (record.serial == NO_SERIAL)
		count(&scan->unstamped, bytes);
	if (record.time_is_guessed)
		count(&scan->guessed_times, bytes);
	if (!length(record.node))
		record.node = span_of(scan->unnamed_host);
	COPY_TEXT(node, record.node);
	if (record.serial == NO_SERIAL)
		event = event_by_order(scan, &record, node);
	else
		event = event_by_stamp(scan, &record, node);
	join(event ? event : open_event(scan, &record), &record, &details, bytes);
	make_room(&scan->types);
	add_to(&scan->types, cell(scan, record.type), SPAN(""),
	       &(struct sums){ 1, bytes, 0, record.ms, record.ms });
	if (IS(record.type, "DAEMON_ABORT"))
		note(scan, "line", line, record.ms);
}

struct scanner *scanner_open(int64_t since_ms, int64_t until_ms, int options)
{
	struct scanner *scan = calloc(1, sizeof(*scan));
	uint64_t seed;

	if (!scan)
		abort();
	memcpy(&seed, (void *)getauxval(AT_RANDOM), sizeof(seed));
	scan->kinds.seed = scan->types.seed = scan->hosts.table.seed = seed;
	scan->open_folders.seed = scan->timeline.table.seed = seed;
	scan->since_ms = since_ms;
	scan->until_ms = until_ms;
	scan->newest_ms = UNKNOWN;
	scan->options = options;
	scan->timeline.step_s = 1;
	return scan;
}

/* For the records to come that name no host. */
void scanner_name_host(struct scanner *scan, const char *name)
{
	COPY_TEXT(scan->unnamed_host, span_of(name));
}

/* A file's last line may lack its end. An event may go on in the next file. */
void scanner_end_file(struct scanner *scan)
{
	if (scan->overlong_bytes)
		count(&scan->unreadable, scan->overlong_bytes + scan->partial_line.used);
	else if (scan->partial_line.used)
		take_line(scan, contents(&scan->partial_line));
	scan->overlong_bytes = scan->partial_line.used = 0;
}

/* The text may end anywhere, even within a line. */
void scanner_feed(struct scanner *scan, const char *data, size_t size)
{
	struct span text = { data, data + size };

	while (length(text)) {
		const char *end = memchr(text.at, '\n', length(text));
		struct span line = { text.at, end ? end + 1 : text.end };

		text.at = line.end;
		if (end && !scan->partial_line.used && !scan->overlong_bytes) {
			take_line(scan, line);
			continue;
		}
		if (scan->partial_line.used + length(line) > LONGEST_LINE)
			scan->overlong_bytes += length(line);
		else
			put(&scan->partial_line, line);
		if (end)
			scanner_end_file(scan);
	}
}

/* No record of an open event is to come. */
void scanner_close_events(struct scanner *scan)
{
	scanner_end_file(scan);
	while (scan->closed < scan->opened)
		close_oldest(scan);
}

static void put_amount(struct buffer *out, const char *name, struct amount amount)
{
	put_cell(out, "amount");
	put_cell(out, name);
	put_number(out, amount.count);
	put_number(out, amount.bytes);
	end_row(out);
}

static void put_tables(struct scanner *scan, struct buffer *out)
{
	put_table(out, "kind", &scan->kinds);
	put_table(out, "type", &scan->types);
	put_table(out, "host", &scan->hosts.table);
	put_table(out, "open", &scan->open_folders);
	put_table(out, "step", &scan->timeline.table);
	put_amount(out, "outside", scan->outside);
	put_amount(out, "unreadable", scan->unreadable);
	put_amount(out, "other", scan->other);
	put_amount(out, "cut_off", scan->cut_off);
	put_amount(out, "own", scan->own);
	put_amount(out, "unstamped", scan->unstamped);
	put_amount(out, "guessed_times", scan->guessed_times);
	put_cell(out, "rest");
	put_number(out, scan->timeline.step_s);
	put_number(out, scan->hosts.missing_serials);
	put_number(out, scan->hosts.repeated_events);
	put_number(out, scan->hosts.busiest.start_s > 0 ? scan->hosts.busiest.start_s : 0);
	put_number(out, scan->hosts.busiest.bytes);
	put_cell(out, scan->hosts.busiest_host);
	end_row(out);
}

/* Rows of text: the tables as they stand, or the notes or events since the last call for them. */
const char *scanner_take(struct scanner *scan, enum output which, size_t *size)
{
	struct buffer *out = &scan->outputs[which];

	if (which == TABLES)
		put_tables(scan, out);
	*size = out->used;
	out->used = 0;
	return out->data;
}

void scanner_close(struct scanner *scan)
{
	empty(&scan->kinds);
	empty(&scan->types);
	empty(&scan->hosts.table);
	empty(&scan->open_folders);
	empty(&scan->timeline.table);
	for (int i = 0; i < OUTPUTS; i++)
		free(scan->outputs[i].data);
	free(scan->partial_line.data);
	free(scan->key.data);
	free(scan->example.data);
	free(scan);
}
