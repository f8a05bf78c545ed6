/* SPDX-License-Identifier: MIT */
/*
 * What a JIT compiler says of its code, in a perf map or a jitdump.
 *
 * The files may still grow if the module's `recording_end` is UWC_STILL_RECORDING, or if that is 0
 * and its process runs on a host whose files may be used. No answer then holds beyond the latest
 * sample that is known to have been taken before the files were last read.
 */
#pragma once

#include "tables/rules.h"

#define UWC_STILL_RECORDING INT64_MAX

/* Pointers last until the next look-up. */
struct uwc_jit_function {
	/* These are set even if there is no function. */
	uint64_t first_time; /* inclusive; 0 and UINT64_MAX where the address had no other use */
	uint64_t last_time;
	bool has_files; /* some code is listed, at whatever address */

	bool is_reused;	    /* a jitdump has other code at this address at another time */
	uint64_t load_time; /* 0 if not known, as in a perf map */
	uint64_t key;	    /* tells it from other code at this address; 0 if there is none */
	struct uwc_range range;
	const char *name;
	const char *file; /* of the address that was asked for, or NULL */
	uint32_t line;
};

enum uwc_jit_condition {
	UWC_JIT_NONE, /* the process has announced no jitdump */
	UWC_JIT_WHOLE,
	UWC_JIT_MISSING,
	UWC_JIT_UNREADABLE,
	UWC_JIT_EMPTY,
	UWC_JIT_TORN, /* it ends within a record, and is sound up to there */
	UWC_JIT_CORRUPT
};

struct uwc_jit_file_status {
	enum uwc_jit_condition condition;
	bool has_cpu_times; /* its times are the CPU's counter, which no sample has */
	char problem[160];  /* a corrupt file's is also logged, after its path and a colon */
};

struct uwc_jit_status {
	struct uwc_jit_file_status dump;
	struct uwc_jit_file_status map;
};

/*
 * Tells the look-ups that follow of a process whose root has the files, or 0, and the time of a
 * sample that has already been taken.
 */
void uwc_jit_follow(struct uwc_binary *binary, int32_t live_pid, uint64_t latest_sample_time);
/* The function at `addr` at that time, or with time 0 the latest. */
bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function);
/* Whether any function, at any time, overlaps the range. */
bool uwc_jit_has_code(struct uwc_binary *binary, struct uwc_range range);
/* Whether the jitdump has code that was loaded after one time, and by another. */
bool uwc_jit_has_load(struct uwc_binary *binary, uint64_t after, uint64_t time);
/*
 * As uwc_rules_find(), from the jitdump's unwind data or for code of a known form; `row->function`
 * is set, or zero, even where there is no rule. *timeless tells whether the answer is the same at
 * every time.
 */
bool uwc_jit_rule(struct uwc_binary *binary, const struct uwc_arch *arch, uint64_t addr,
		  uint64_t time, struct uwc_row *row, bool *timeless);
/*
 * Whether the jitdump may lack records from before `time`, which are still in its writer's stdio
 * buffer. If so, sets *size to the size of the file.
 */
bool uwc_jit_dump_is_behind(struct uwc_binary *binary, uint64_t time, uint64_t *size);
/* Reads both files to their present ends, and says how they are. */
void uwc_jit_get_status(struct uwc_binary *binary, struct uwc_jit_status *status);
