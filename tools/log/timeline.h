/* Volume over time, by key. Its steps begin at a second, and widen whenever the table fills. */
#pragma once

#include "line.h"
#include "table.h"

#define RARE_KEY_BEYOND_S 600 /* with steps this wide, the rarest keys are merged first */

struct timeline {
	struct table table;
	int64_t step_s;
};

/* Each step is a whole number of the one before. */
static inline int64_t step_after(int64_t step_s)
{
	static const int64_t steps[] = { 5, 10, 30, 60, 300, 600, 1800, 3600, 21600, 86400 };

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (steps[i] > step_s)
			return steps[i];
	return 7 * step_s;
}

static inline void put_step(struct buffer *key, int64_t ms, int64_t step_s)
{
	put_number(key, ms / 1000 / step_s * step_s);
}

static inline bool into_wider_step(const struct row *row, int64_t step_s, struct buffer *key)
{
	struct span rest = key_of(row);

	take_until(&rest, '\t');
	put_step(key, row->sums.first_ms, step_s);
	put(key, rest);
	return true;
}

static inline bool into_any_key(const struct row *row, int64_t limit, struct buffer *key)
{
	struct span rest = key_of(row);

	if (row->sums.count > limit)
		return false;
	put(key, take_until(&rest, '\t'));
	put(key, SPAN("\t" OTHERS "\t"));
	return true;
}

static inline void add_to_timeline(struct timeline *line, struct buffer *key, const char *rule_key,
				   const struct sums *sums)
{
	for (int64_t limit = 1;
	     is_full(&line->table) || (limit > 1 && line->table.used > MOST_ROWS / 2); limit *= 8) {
		if (line->step_s >= RARE_KEY_BEYOND_S)
			coarsen(&line->table, into_any_key, limit);
		if (line->table.used > MOST_ROWS / 2 && line->step_s < LAST_SECOND)
			coarsen(&line->table, into_wider_step,
				line->step_s = step_after(line->step_s));
	}
	key->used = 0;
	put_step(key, sums->first_ms, line->step_s);
	put_cell(key, rule_key);
	add_to(&line->table, contents(key), SPAN(""), sums);
}
