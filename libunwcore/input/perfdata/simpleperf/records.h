/* SPDX-License-Identifier: MIT */
/* The records that only simpleperf writes. */
#pragma once

#include "base/array.h"
#include "input/perfdata/header.h"

/* A record of over 64 KiB comes in pieces. Zeroed, it is empty; its items are to be freed. */
struct uwc_split_record {
	UWC_ARRAY(uint8_t) bytes;
	bool is_unwanted;
};

/*
 * Notes in the header what the stream's latest record says. Returns 0 or an error that is described
 * in the header's problem.
 */
int uwc_simpleperf_add_record(struct uwc_header *header, struct uwc_split_record *split,
			      struct uwc_stream *stream, const struct uwc_record *record);
/* Takes the body of a record that has tracing data inside it, and not after it as perf's has. */
int uwc_simpleperf_add_tracing_data(struct uwc_header *header, struct uwc_cursor body);
