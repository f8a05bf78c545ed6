/* SPDX-License-Identifier: MIT */
/* Writes one nested report either as an aligned table or as JSON. */
#pragma once

#include "base/text.h"

#define REPORT_MAX_DEPTH 8

enum report_shape {
	REPORT_MAP,
	REPORT_LIST /* of items */
};

/* JSON has the `key` of each entry. Text has its `label`, and leaves out a value without one. */
struct report {
	struct uwc_text *text;
	bool is_json;
	unsigned depth;
	struct report_level {
		enum report_shape shape;
		unsigned indent;
		bool has_entries;
		bool has_heading;
	} levels[REPORT_MAX_DEPTH];
};

/* The outermost map has no key. */
void report_open(struct report *report, const char *key, const char *label,
		 enum report_shape shape);
/* A map in a list, with an untrusted name as its first entry. */
void report_open_item(struct report *report, const char *key, const char *name);
void report_close(struct report *report);
void report_number(struct report *report, const char *key, const char *label, uint64_t value);
/* Only JSON has it. */
void report_signed(struct report *report, const char *key, int value);
/* JSON has the nanoseconds, and text has seconds. */
void report_time(struct report *report, const char *key, const char *label, uint64_t time);
/* Text also gives the value as a share of `whole`. */
void report_share(struct report *report, const char *key, const char *label, uint64_t value,
		  uint64_t whole);
void report_string(struct report *report, const char *key, const char *label, const char *value);
