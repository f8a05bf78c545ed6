/* SPDX-License-Identifier: MIT */
/* A pattern that chooses frames: a function's name, "re:EXPRESSION" or "module:NAME". */
#pragma once

#include <regex.h>

#include "cli/errors.h"
#include "replay/module_info.h"

enum pattern_kind {
	PATTERN_NAME,
	PATTERN_REGEX,
	PATTERN_MODULE
};

/* Several threads may match it at once. */
struct frame_pattern {
	const char *option;
	const char *argument;
	enum pattern_kind kind;
	char *text;	    /* without its prefix or the stars at its ends */
	bool is_start_open; /* a name may have more before the text */
	bool is_end_open;
	regex_t regex;
	_Atomic bool was_tried;
	_Atomic bool has_matched;
};

/* One function of a frame. Patterns of modules read only `module`, and the others the rest. */
struct spelt_function {
	const char *name;    /* as in a folded line */
	const char *mangled; /* or NULL */
	const struct uwc_module_info *module;
};

typedef UWC_ARRAY(struct frame_pattern *) pattern_list;

/* `option` has no dashes. Exits if the pattern is bad. */
struct frame_pattern *pattern_new(const char *option, const char *argument);
/* It takes NULL too. */
void pattern_free(struct frame_pattern *pattern);
/* Whether it is a name with no star at either end. */
bool pattern_is_one_name(const struct frame_pattern *pattern);
bool pattern_matches(const struct frame_pattern *pattern, const struct spelt_function *function);

/* Appends a pattern_new(). */
void patterns_add(pattern_list *list, const char *option, const char *argument);
/* Whether any matches. */
bool patterns_match(const pattern_list *list, const struct spelt_function *function);
/* Warns of each pattern that was tried and has never matched. */
void patterns_warn(const pattern_list *list);
void patterns_free(pattern_list *list);
