/* Sums by a text key. A table that grows too large is made smaller by giving rows coarser keys. */
#pragma once

#include "text.h"

#define MOST_ROWS 32768
#define OTHERS "\\*" /* no text from a log is this, since its backslashes are escaped */
#define SLOTS (2 * MOST_ROWS)

struct sums {
	int64_t count, bytes;
	int64_t call_bytes; /* in the records that describe the syscall, which a `never` rule drops
			     */
	int64_t first_ms, last_ms;
};

struct row {
	struct sums sums;
	uint64_t hash;
	int64_t newest_serial, newest_ms; /* in the table of hosts */
	size_t key_length, example_length;
	char text[]; /* the key, and then cells that describe one of the row's events */
};

struct table {
	struct row *slots[SLOTS];
	struct row *rows[MOST_ROWS];
	size_t used;
	uint64_t seed; /* it differs from run to run, so that no log can be made to collide */
};

/* Writes a coarser key for the row and returns true, or leaves the row as it is. */
typedef bool coarsen_fn(const struct row *row, int64_t limit, struct buffer *key);

static inline struct span key_of(const struct row *row)
{
	return (struct span){ row->text, row->text + row->key_length };
}

static inline struct span example_of(const struct row *row)
{
	return (struct span){ key_of(row).end, key_of(row).end + row->example_length };
}

static inline uint64_t hash_of(struct span key, uint64_t hash)
{
	for (uint64_t word; key.at < key.end; key.at += length(key) < 8 ? length(key) : 8) {
		word = 0;
		if (length(key) >= 8)
			memcpy(&word, key.at, 8);
		else
			memcpy(&word, key.at, length(key));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 29;
	}
	return hash;
}

static inline struct row **slot_of(struct table *table, struct span key, uint64_t hash)
{
	size_t at = hash % SLOTS;

	while (table->slots[at] &&
	       !(table->slots[at]->hash == hash && equal(key_of(table->slots[at]), key)))
		at = (at + 1) % SLOTS;
	return &table->slots[at];
}

static inline bool is_full(const struct table *table)
{
	return table->used == MOST_ROWS;
}

/* The table must not be full. */
static inline struct row *add_to(struct table *table, struct span key, struct span example,
				 const struct sums *sums)
{
	uint64_t hash = hash_of(key, table->seed);
	struct row **slot = slot_of(table, key, hash), *row = *slot;

	if (!row) {
		row = resized(NULL, sizeof(*row) + length(key) + length(example));
		*row = (struct row){ *sums, hash, -1, 0, length(key), length(example) };
		memcpy(mempcpy(row->text, key.at, length(key)), example.at, length(example));
		return *slot = table->rows[table->used++] = row;
	}
	row->sums.count += sums->count;
	row->sums.bytes += sums->bytes;
	row->sums.call_bytes += sums->call_bytes;
	if (sums->first_ms < row->sums.first_ms)
		row->sums.first_ms = sums->first_ms;
	if (sums->last_ms > row->sums.last_ms)
		row->sums.last_ms = sums->last_ms;
	return row;
}

/* Rows that get the same key become one, so the sums over the table stay. Returns how many moved.
 */
static inline size_t coarsen(struct table *table, coarsen_fn *coarser, int64_t limit)
{
	size_t count = table->used, moved = 0;
	struct buffer key = {};

	memset(table->slots, 0, sizeof(table->slots));
	table->used = 0;
	for (size_t i = 0; i < count; i++) {
		struct row *row = table->rows[i], **slot;

		key.used = 0;
		if (coarser(row, limit, &key)) {
			add_to(table, contents(&key), example_of(row), &row->sums);
			moved++;
		} else if (*(slot = slot_of(table, key_of(row), row->hash))) {
			add_to(table, key_of(row), example_of(row), &row->sums);
		} else {
			*slot = table->rows[table->used++] = row;
			continue;
		}
		free(row);
	}
	free(key.data);
	return moved;
}

static inline bool into_others(const struct row *row, int64_t limit, struct buffer *key)
{
	if (row->sums.count > limit)
		return false;
	put(key, SPAN(OTHERS "\t"));
	return true;
}

/* For a table whose key is one cell: the rarest rows become one row, called OTHERS. */
static inline void make_room(struct table *table)
{
	if (!is_full(table))
		return;
	for (int64_t limit = 1; table->used > MOST_ROWS / 2; limit *= 2)
		coarsen(table, into_others, limit);
}

static inline void put_table(struct buffer *out, const char *name, const struct table *table)
{
	for (size_t i = 0; i < table->used; i++) {
		const struct row *row = table->rows[i];

		put_cell(out, name);
		put_number(out, row->sums.count);
		put_number(out, row->sums.bytes);
		put_number(out, row->sums.call_bytes);
		put_number(out, row->sums.first_ms);
		put_number(out, row->sums.last_ms);
		put(out, key_of(row));
		put(out, example_of(row));
		end_row(out);
	}
}

static inline void empty(struct table *table)
{
	while (table->used)
		free(table->rows[--table->used]);
}
