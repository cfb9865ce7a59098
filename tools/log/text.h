/* Stretches of a log's text, and the encodings of audit's values. Nothing here reads past an end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct span {
	const char *at, *end;
};

#define SPAN(literal) ((struct span){ literal, &(literal)[sizeof(literal) - 1] })
#define IS(span, literal) equal(span, SPAN(literal))
#define SKIP(span, literal) skip(span, SPAN(literal))
#define FIND(span, literal) find(span, SPAN(literal))

static inline size_t length(struct span text)
{
	return text.end - text.at;
}

static inline struct span span_of(const char *string)
{
	return (struct span){ string, string + strlen(string) };
}

static inline bool equal(struct span one, struct span other)
{
	return length(one) == length(other) && !memcmp(one.at, other.at, length(other));
}

/* Step over `start`, if the text begins with it. */
static inline bool skip(struct span *text, struct span start)
{
	if (length(*text) < length(start) || memcmp(text->at, start.at, length(start)))
		return false;
	text->at += length(start);
	return true;
}

/* By the last character, which is a rare one in most of what is sought. memmem is slow to start. */
static inline const char *find(struct span text, struct span wanted)
{
	size_t before = length(wanted) - 1;
	const char *last = length(text) > before ? text.at + before : text.end;

	for (; (last = memchr(last, wanted.end[-1], text.end - last)); last++)
		if (!memcmp(last - before, wanted.at, before))
			return last - before;
	return NULL;
}

/* The text up to the next separator, which is stepped over too. */
static inline struct span take_until(struct span *text, char separator)
{
	const char *found = memchr(text->at, separator, length(*text));
	struct span taken = { text->at, found ? found : text->end };

	text->at = found ? found + 1 : text->end;
	return taken;
}

static inline struct span take_word(struct span *text)
{
	while (text->at < text->end && *text->at == ' ')
		text->at++;
	return take_until(text, ' ');
}

static inline int digit_of(char c, int base)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	if (base == 16 && (c | 0x20) >= 'a' && (c | 0x20) <= 'f')
		return (c | 0x20) - 'a' + 10;
	return -1;
}

/* False if there is no digit, or if there are more than a number of 64 bits can have. */
static inline bool take_number(struct span *text, int base, uint64_t *number)
{
	int digits = 0, digit;

	for (*number = 0; text->at < text->end && (digit = digit_of(*text->at, base)) >= 0;
	     digits++) {
		*number = *number * base + digit;
		text->at++;
	}
	return digits && digits <= (base == 16 ? 16 : 19);
}

static inline bool is_number(struct span text, int base, uint64_t *number)
{
	return take_number(&text, base, number) && !length(text);
}

/*
 * Copy text as a C string, with each control character and backslash written as \xNN. So no string
 * in the scanner holds a tab or a line end. Returns false if only the start of it fitted.
 */
static inline bool copy_text(char *out, size_t room, struct span text, bool in_hex)
{
	char *last = out + room - sizeof("\\xNN");

	for (; text.at < text.end && out < last; text.at += in_hex ? 2 : 1) {
		unsigned char c = *text.at;

		if (in_hex)
			c = digit_of(text.at[0], 16) << 4 | digit_of(text.at[1], 16);
		if (c >= ' ' && c != '\\' && c != 0x7f) {
			*out++ = c;
			continue;
		}
		*out++ = '\\';
		*out++ = 'x';
		*out++ = "0123456789abcdef"[c >> 4];
		*out++ = "0123456789abcdef"[c & 15];
	}
	*out = 0;
	return text.at >= text.end;
}

/* A string that a process chose: quoted, in hexadecimal, or "(null)", which is read as empty. */
struct value {
	struct span text;
	bool in_hex;
};

static inline bool read_value(struct span word, struct value *value)
{
	const char *end = word.at;

	*value = (struct value){ { word.at, word.at }, false };
	if (SKIP(&word, "(null)") || SKIP(&word, "?"))
		return true;
	if (SKIP(&word, "\"")) {
		end = memchr(word.at, '"', length(word));
		if (end)
			value->text = (struct span){ word.at, end };
		return end;
	}
	while (word.end - end >= 2 && digit_of(end[0], 16) >= 0 && digit_of(end[1], 16) >= 0)
		end += 2;
	*value = (struct value){ { word.at, end }, true };
	/* Where a forwarder replaced the byte before the ENRICHED fields, or dropped it, they
	 * follow. */
	word.at = end;
	return length(value->text) &&
	       (!length(word) || SKIP(&word, "#035") || SKIP(&word, "ARCH=") || SKIP(&word, "'"));
}

#define COPY_VALUE(array, value) copy_text(array, sizeof(array), (value).text, (value).in_hex)
#define COPY_TEXT(array, text) copy_text(array, sizeof(array), text, false)

/* Text that grows. Running out of memory ends the process, as there is no result without it. */
struct buffer {
	char *data;
	size_t used, room;
};

static inline void *resized(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory)
		abort();
	return memory;
}

static inline void put(struct buffer *out, struct span text)
{
	if (out->used + length(text) >= out->room) {
		out->room = 2 * (out->used + length(text)) + 64;
		out->data = resized(out->data, out->room);
	}
	memcpy(out->data + out->used, text.at, length(text));
	out->used += length(text);
}

static inline struct span contents(const struct buffer *buffer)
{
	return buffer->used ? (struct span){ buffer->data, buffer->data + buffer->used } : SPAN("");
}

/* Rows have a tab after each cell but the last. */
static inline void put_cell(struct buffer *out, const char *string)
{
	put(out, span_of(string));
	put(out, SPAN("\t"));
}

/* A negative number is unknown, and leaves its cell empty. */
static inline void put_number(struct buffer *out, int64_t number)
{
	char digits[24], *at = digits + sizeof(digits);

	*--at = '\t';
	if (number >= 0) {
		do
			*--at = '0' + number % 10;
		while (number /= 10);
	}
	put(out, (struct span){ at, digits + sizeof(digits) });
}

static inline void end_row(struct buffer *out)
{
	out->data[out->used - 1] = '\n';
}
