/*
 * Events that are alike in all that a breakdown or an exclusion looks at share a row. Its key is:
 *
 *   type, key, arch, syscall, success, | exe, auid, uid, euid, | relation, path
 *
 * When the table fills, the rarest rows move up to their folders, one level at a time. Only if that
 * frees too little do they lose their program and users, and after that all the rest.
 */
#pragma once

#include "place.h"
#include "table.h"

#define CELLS_OF_THE_CALL 5
#define CELLS_OF_THE_CALLER 4

static inline void put_kind(struct buffer *key, const struct event *event,
			    const struct place *place)
{
	const struct caller *caller = &event->caller;

	put_cell(key, event->type);
	put_cell(key, event->key);
	put_number(key, caller->arch);
	put_number(key, caller->syscall);
	put_number(key, caller->success);
	put_cell(key, event->exe);
	put_number(key, caller->auid);
	put_number(key, caller->uid);
	put_number(key, caller->euid);
	put_cell(key, (char[]){ place->relation, 0 });
	put_cell(key, place->path);
}

static inline struct span take_cells(struct span *key, int count)
{
	struct span cells = *key;

	while (count--)
		take_until(key, '\t');
	cells.end = key->at;
	return cells;
}

/* The path is the last cell, and only an empty one has no slash before its tab. */
static inline bool has_path(const struct row *row)
{
	return key_of(row).end[-2] != '\t';
}

static inline bool into_folder(const struct row *row, int64_t limit, struct buffer *key)
{
	struct span rest = key_of(row);

	if (row->sums.count > limit || !has_path(row))
		return false;
	put(key, take_cells(&rest, CELLS_OF_THE_CALL + CELLS_OF_THE_CALLER));
	put_cell(key, (char[]){ loosened(*take_cells(&rest, 1).at), 0 });
	put(key, (struct span){ rest.at, memrchr(rest.at, '/', length(rest)) });
	put(key, SPAN("\t"));
	return true;
}

static inline bool into_any_caller(const struct row *row, int64_t limit, struct buffer *key)
{
	struct span rest = key_of(row);

	if (row->sums.count > limit || has_path(row))
		return false;
	put(key, take_cells(&rest, CELLS_OF_THE_CALL));
	take_cells(&rest, CELLS_OF_THE_CALLER);
	put(key, SPAN(OTHERS "\t\t\t\t"));
	put(key, rest);
	return true;
}

static inline bool into_any_event(const struct row *row, int64_t limit, struct buffer *key)
{
	if (row->sums.count > limit || has_path(row))
		return false;
	put(key, SPAN(OTHERS "\t" OTHERS "\t\t\t\t" OTHERS "\t\t\t\tu\t\t"));
	return true;
}

static inline bool is_mostly_pathless(const struct table *kinds)
{
	size_t pathless = 0;

	for (size_t i = 0; i < kinds->used; i++)
		pathless += !has_path(kinds->rows[i]);
	return pathless > MOST_ROWS / 3;
}

static inline void make_room_for_kinds(struct table *kinds)
{
	if (!is_full(kinds))
		return;
	for (int64_t limit = 1; kinds->used > MOST_ROWS / 2; limit *= 2) {
		while (kinds->used > MOST_ROWS / 2 && coarsen(kinds, into_folder, limit))
			continue;
		if (is_mostly_pathless(kinds))
			coarsen(kinds, into_any_caller, limit);
		if (is_mostly_pathless(kinds))
			coarsen(kinds, into_any_event, limit);
	}
}
