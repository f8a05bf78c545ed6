/* SPDX-License-Identifier: MIT */
/* Fetching files by build-id. Any number of threads may fetch at once. */
#pragma once

#include <stdatomic.h>

#include "unwcore.h"

struct uwc_debuginfod {
	const struct unwcore_store_options *options;
	int64_t patience_ms; /* 0 if nothing is to be fetched */
	/* Kept from one query to the next, so that its connections are. */
	_Atomic(struct uwc_debuginfod_client *) idle_client;
	_Atomic int64_t wasted_ms; /* on failed queries */
	_Atomic int64_t forgiven_at_ms;
	atomic_bool has_warned;
};

/* For a zeroed struct. The options have to outlast it. */
void uwc_debuginfod_begin(struct uwc_debuginfod *servers,
			  const struct unwcore_store_options *options);
void uwc_debuginfod_end(struct uwc_debuginfod *servers);
/* A descriptor, with the file's malloc'd name in *path; or -1. */
int uwc_debuginfod_fetch(struct uwc_debuginfod *servers, uint32_t role, const uint8_t *id,
			 size_t id_size, char **path);
