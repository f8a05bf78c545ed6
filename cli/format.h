/* SPDX-License-Identifier: MIT */
/* What a run does with its samples: an output format, or the report of another subcommand. */
#pragma once

#include "cli/options.h"
#include "cli/output.h"
#include "cli/sample.h"

/* The most samples that foresee() sees ahead of collect(). */
#define MAX_COLLECTED 32

struct run;

/* Every function may be NULL. `state` is what begin() returned. */
struct format {
	const char *name;
	bool is_binary;
	bool merges;	    /* adds samples up, and so takes several recordings */
	bool is_nameless;   /* has no use for symbols */
	bool has_lines;	    /* has source lines whether or not they were asked for */
	bool keeps_spaces;  /* collect() reads sample->record.space */
	bool keeps_batches; /* collect() reads sample->batch, and also sees samples not chosen */

	void *(*begin)(struct run *run);
	void (*begin_recording)(void *state, unwcore_reader *reader);
	/* Any thread: sees a chosen sample just after unwinding, before the history stage. */
	void (*inspect)(void *state, unwcore_worker *worker, const struct sample *sample,
			const struct unwcore_sample *raw);
	/* Any thread: makes site->text. `names` are innermost first, and there is at least one. */
	void (*describe)(void *state, const struct site *site, const struct unwcore_name *names,
			 size_t count, struct text *text);
	/* Any thread: may shorten the texts of several sites, which lie one after the other. */
	void (*condense)(void *state, struct site *const *sites, size_t count, struct text *texts);
	/* Any thread: appends a sample's text, which is then written in order. */
	void (*render)(const struct sample *sample, struct text *text);
	/* One thread at a time, in order: sees a group of samples before collect() does. */
	void (*foresee)(void *state, const struct sample *sample);
	/* One thread at a time, in order. */
	void (*collect)(void *state, const struct sample *sample);
	void (*end_recording)(void *state);
	/* Writes what is left, and frees the state. */
	void (*end)(void *state);
};

extern const struct format script_format;
extern const struct format folded_format;
extern const struct format jsonl_format;
extern const struct format pprof_format;
extern const struct format flamegraph_format;
extern const struct format perf_format;
