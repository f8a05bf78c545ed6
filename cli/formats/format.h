/* SPDX-License-Identifier: MIT */
/* What a run does with its samples: an output format, or the report of another subcommand. */
#pragma once

#include "cli/options.h"
#include "cli/output.h"
#include "replay/escape.h"
#include "replay/location.h"
#include "replay/sample.h"

struct command_run;

/* Every function may be NULL. With neither describe() nor a profile, no symbol is looked up. */
struct format {
	const char *name; /* of what is written, as in endings.h */
	bool is_binary;
	bool has_lines;	    /* has source lines whether or not they were asked for */
	bool has_fields;    /* shows tracepoint fields and data addresses, unless --no-fields */
	bool keeps_batches; /* collect() reads sample->batch, and also sees unselected samples */
	/* Set if the samples are added up in the run's profile, which takes several recordings. */
	const struct unwcore_profile_options *profile;

	void (*begin)(struct command_run *run);
	void (*begin_recording)(struct command_run *run, unwcore_reader *reader);
	/* As in struct uwc_replay_settings, with the run for its context. */
	void (*inspect)(void *run, unwcore_worker *worker, const struct uwc_replay_sample *sample,
			const struct unwcore_sample *raw);
	/* As in struct uwc_describer, with no context. */
	void (*describe)(void *context, const struct uwc_frame_location *location,
			 const struct unwcore_name *names, size_t count, struct uwc_text *text);
	/* Appends a sample's text, on any thread. The texts are then written in order. */
	void (*render)(const struct options *options, const struct uwc_replay_sample *sample,
		       struct uwc_text *text);
	/* Sees the samples in order, on one thread at a time. */
	void (*collect)(struct command_run *run, const struct uwc_replay_sample *sample);
	void (*end_recording)(struct command_run *run);
	/* Writes what is left, and frees the state. */
	void (*end)(struct command_run *run);
};

extern const struct format script_format;
extern const struct format folded_format;
extern const struct format jsonl_format;
extern const struct format pprof_format;
extern const struct format firefox_format;
extern const struct format flamegraph_format;
extern const struct format perf_format;

/* The name of the format that a file's ending implies: "script" if there is none, or no file. */
const char *format_of_file(const char *path);
/* Exits if no format has that name. */
const struct format *find_format(const char *name);
