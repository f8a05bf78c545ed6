/* SPDX-License-Identifier: MIT */
/* A sample on its way from the unwinder to a format, and the things that samples share. */
#pragma once

#include "cli/util.h"
#include "unwcore.h"

/* Counters are indexed by the library's enumerations, which may gain values. */
#define ENUM_SLOTS 32

static inline uint32_t slot_of(uint32_t value)
{
	return value < ENUM_SLOTS ? value : ENUM_SLOTS - 1;
}

/* The events of one name, in every recording of a run. The counts belong to the summary. */
struct event {
	const char *name;
	uint32_t index;
	uint32_t precise_ip;
	uint32_t dump_size;
	bool counts_time;
	bool is_chosen;
	uint64_t samples;
	uint64_t period;
	struct unwcore_skid skid; /* as last measured; belongs to the read stage */
};

/* A module that frames lie in, or all addresses outside every mapping. */
struct binary {
	uint32_t kind; /* enum unwcore_module_kind */
	const char *path;
	const char *base_name;
	const char *build_id; /* in hex, or "" */
	const char *problem;  /* why the file cannot be used, or NULL */
	bool is_unverified;
	uint64_t ends[ENUM_SLOTS]; /* for the summary: chains that end here, by reason */
};

/* One distinct address, named and formatted once for all the frames at it. */
struct site {
	_Alignas(CACHE_LINE) unwcore_module *module; /* NULL outside every mapping */
	uint64_t vaddr;				     /* with no module, the ip */
	uint64_t function; /* its start, by which code without a symbol is named */
	uint16_t flags;	   /* enum unwcore_frame_flags */
	bool is_timed;	   /* JIT code, whose name holds for a time */
	_Atomic bool is_named;
	uint32_t text_size;
	const char *text;   /* what the format made of it, aligned to 4 */
	char short_text[4]; /* saves a cache miss where the text fits */
	uint32_t mark;	    /* for the format's collect(); 0 at first */
	struct binary *binary;
};

struct sample {
	const struct unwcore_frame *frames; /* leaf first */
	struct site **sites;		    /* one for each frame */
	uint32_t frame_count;
	uint32_t rival_frame_count;
	uint32_t end;	 /* enum unwcore_end */
	uint32_t skew;	 /* enum unwcore_skew */
	uint32_t repair; /* enum unwcore_repair */
	uint32_t skid;
	bool is_chosen;	  /* by the filters */
	uint64_t number;  /* in time order, from 0, whatever the filters choose */
	uint64_t sp;	  /* 0 if not sampled */
	bool is_dump_cut; /* by the kernel, at a page that was not in memory */
	struct event *event;
	struct unwcore_record record; /* `space` is valid only for formats that keep it */
	unwcore_batch *batch;	      /* likewise */
	size_t index_in_batch;
};

/* Stages ask for the frames this many samples ahead, since another may have had them last. */
#define SAMPLES_AHEAD 2

static ALWAYS_INLINE void fetch_frames(const struct sample *sample)
{
	for (size_t at = 0; at < sample->frame_count * sizeof(*sample->frames); at += CACHE_LINE)
		__builtin_prefetch((const char *)sample->frames + at);
}
