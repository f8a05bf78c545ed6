/* SPDX-License-Identifier: MIT */
/* Tests of how a string begins and ends. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool uwc_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool uwc_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/* What follows `prefix` in `text`, or NULL if the text does not begin with it. */
static inline const char *uwc_after_prefix(const char *text, const char *prefix)
{
	return uwc_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}
