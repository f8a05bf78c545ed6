/* SPDX-License-Identifier: MIT */
/* Naming new sites, and having the format make their texts. */
#pragma once

#include "cli/run.h"

/* A site of JIT code. */
struct timed_site {
	struct site site;
	uint64_t first_time;
	uint64_t last_time;
	struct timed_site *older; /* other code that was at this address */
};

/* One thread's buffers. Starts zeroed. */
struct namer {
	struct unwcore_frame *frames;
	size_t frame_capacity;
	struct unwcore_name *names;
	size_t name_capacity;
	struct text text;
};

bool run_has_symbols(const struct run *run);
/* Leaves the sites' texts, one after the other, in namer->text. `time` is for JIT code. */
void name_sites(struct namer *namer, const struct run *run, struct site *const *sites, size_t count,
		uint64_t time);
void namer_free(struct namer *namer);
