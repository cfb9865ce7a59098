/* What shows only across a host's events: gaps, repeats, and its busiest minute. */
#pragma once

#include "event.h"
#include "table.h"

#define LONGEST_GAP 1000000 /* in serial numbers; beyond it, the log is of another boot */
#define LATEST_ARRIVAL 10000 /* in serial numbers */
#define SHORTEST_REBOOT_MS 5000
#define STAMPS_KEPT (1 << 18)
#define MINUTES_KEPT (1 << 16)
#define MINUTES_BEGIN_EVERY_S 20 /* they overlap, so that no short flood falls between two */

struct minute {
	uint64_t host;
	int64_t start_s, bytes;
};

struct hosts {
	struct table table;
	int64_t missing_serials, repeated_events;
	uint64_t stamps[STAMPS_KEPT];
	/* Each host has minutes of its own, since hosts' clocks and files need not be in step. */
	struct minute minutes[MINUTES_KEPT], busiest;
	char busiest_host[HOST_ROOM];
};

/* The kernel numbers its events, so a gap means that some are not here. auditd numbers its own. */
static inline void follow_serial(struct hosts *hosts, struct row *host, const struct event *event)
{
	int32_t step = (uint32_t)event->serial - (uint32_t)host->newest_serial;
	bool is_late = step <= 0 && step > -LATEST_ARRIVAL &&
		       event->ms < host->newest_ms + SHORTEST_REBOOT_MS;

	if (event->serial == NO_SERIAL || !strncmp(event->type, "DAEMON_", strlen("DAEMON_")))
		return;
	if (host->newest_serial >= 0 && is_late) {
		hosts->missing_serials -= step && hosts->missing_serials > 0;
		return;
	}
	if (host->newest_serial >= 0 && step > 0 && step < LONGEST_GAP)
		hosts->missing_serials += step - 1;
	host->newest_serial = event->serial;
	host->newest_ms = host->sums.last_ms;
}

/* The host is left out, since audit.log and a forwarded copy of it name theirs differently. */
static inline void look_for_a_repeat(struct hosts *hosts, const struct event *event)
{
	int64_t stamp[] = { event->ms, event->serial, event->caller.pid };
	uint64_t hash = hash_of((struct span){ (char *)stamp, (char *)(stamp + 3) }, 0);

	if (event->serial == NO_SERIAL)
		return;
	hosts->repeated_events += event->has_two_calls || hosts->stamps[hash % STAMPS_KEPT] == hash;
	hosts->stamps[hash % STAMPS_KEPT] = hash;
}

static inline void add_to_minutes(struct hosts *hosts, uint64_t host, const struct event *event)
{
	int64_t latest_s = event->ms / 1000 / MINUTES_BEGIN_EVERY_S * MINUTES_BEGIN_EVERY_S;

	for (int64_t start_s = latest_s; start_s > latest_s - 60;
	     start_s -= MINUTES_BEGIN_EVERY_S) {
		struct minute *minute =
			&hosts->minutes[(host + start_s / MINUTES_BEGIN_EVERY_S) % MINUTES_KEPT];

		if (minute->host != host || minute->start_s != start_s)
			*minute = (struct minute){ host, start_s, 0 };
		minute->bytes += event->bytes;
		if (minute->bytes > hosts->busiest.bytes) {
			hosts->busiest = *minute;
			strcpy(hosts->busiest_host, event->node);
		}
	}
}

/* `name` is the event's host, as a key. */
static inline void add_to_hosts(struct hosts *hosts, struct span name, const struct event *event,
				const struct sums *sums)
{
	make_room(&hosts->table);
	follow_serial(hosts, add_to(&hosts->table, name, SPAN(""), sums), event);
	look_for_a_repeat(hosts, event);
	add_to_minutes(hosts, hash_of(name, 0), event);
}
