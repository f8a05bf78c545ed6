/* SPDX-License-Identifier: MIT */
/* One perf map or jitdump, as far as it has been read. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "tables/jit/jit.h"
#include "tables/jit/loads.h"

#define UWC_JIT_MAX_NAME 4096

/* What a jitdump's later records depend on. */
struct uwc_jitdump_state {
	struct uwc_map bodies; /* by code index */
	struct uwc_map lines;  /* that wait for the load of their code, by its address */
	/* For the next load; or, if it has an address, for all loads until the next such record. */
	const uint8_t *eh_frame;
	uint32_t eh_frame_size;
	uint64_t eh_frame_addr;
	uint64_t previous_at; /* where the record before `resume_at` starts */
	uint64_t searched_to; /* from there to here, a search has found no sound record */
	int64_t bias_votes;   /* positive if the writer adds to the addresses of lines */
	const char *last_source_path;
	bool big_endian;
	bool ends_in_zeros; /* which the writer may replace without a change of size */
};

/* Zeroed, with the arena's account set or NULL, it is empty. That account is charged for all. */
struct uwc_jit_file {
	struct uwc_jit_loads loads;
	struct uwc_arena arena;
	uint64_t size;	    /* of the file, which is set before each reading */
	uint64_t resume_at; /* where to read on once the file has grown */
	struct uwc_jit_file_status status;
	struct uwc_jitdump_state dump;
	uint64_t line_count; /* of a perf map, up to `resume_at` */
	uint64_t first_corrupt_line;
	bool is_in_long_line;
};

/*
 * Each adds what the file has from `resume_at` on, and notes in the status what is wrong with it.
 * They return 0, or UNWCORE_E_NO_MEMORY, UNWCORE_E_IO or UNWCORE_E_LIMIT with a part added.
 */
int uwc_read_perf_map(struct uwc_jit_file *file, int fd);
int uwc_read_jitdump(struct uwc_jit_file *file, int fd);
/* Sets the status, unless that is already of corruption. */
__attribute__((format(printf, 3, 4))) void uwc_jit_file_note(struct uwc_jit_file *file,
							     enum uwc_jit_condition condition,
							     const char *format, ...);
void uwc_jit_file_clear(struct uwc_jit_file *file);

/* A file on disk that may grow, or be written anew. Starts zeroed. */
struct uwc_jit_source {
	struct uwc_jit_file file;
	bool is_open;
	int fd;
	int64_t modified;
	uint64_t ends_hash;	/* of the first and the last bytes that have been read */
	uint64_t complete_time; /* it was last read after the sample with this time */
};

/* Reads what the module's jitdump, or perf map, has gained. `live_pid` is as in find/find.h. */
void uwc_jit_source_update(struct uwc_jit_source *source, struct uwc_binary *binary,
			   bool is_jitdump, int32_t live_pid, bool keep_open);
void uwc_jit_source_clear(struct uwc_jit_source *source);

/* The .eh_frame that was used last, since many functions may share one. Starts zeroed. */
struct uwc_jit_cfi {
	struct uwc_table *table;
	const uint8_t *eh_frame;
	const struct uwc_arch *arch;
	uint64_t addr;
};

/* As uwc_rules_find(), from the piece's own unwind data. */
bool uwc_jit_load_rule(struct uwc_account *account, struct uwc_jit_cfi *last,
		       const struct uwc_arch *arch, const struct uwc_jit_load *load, uint64_t addr,
		       struct uwc_row *row);
void uwc_jit_cfi_clear(struct uwc_jit_cfi *last);
