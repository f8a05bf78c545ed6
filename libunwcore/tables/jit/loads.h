/* SPDX-License-Identifier: MIT */
/* The pieces of code that one perf map or jitdump describes. They may overlap. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "tables/jit/jit.h"

#define UWC_JIT_MAX_LOADS (1 << 24)
#define UWC_JIT_MAX_NAME 4096

struct uwc_jit_line {
	uint64_t offset; /* in the code */
	const char *file;
	uint32_t line;
};

/* What stays the same when code is moved. */
struct uwc_jit_code {
	const char *name;
	const struct uwc_jit_line *lines; /* by offset */
	const uint8_t *eh_frame;
	uint32_t line_count;
	uint32_t eh_frame_size;
};

struct uwc_jit_load {
	struct uwc_range range;
	uint64_t time;	      /* of its load; 0 if not known */
	uint64_t subtree_end; /* the sorted pieces are an implicit interval tree */
	const struct uwc_jit_code *body;
	uint32_t order; /* in the file */
};

/* A zeroed table is empty. */
struct uwc_jit_file {
	UWC_ARRAY(struct uwc_jit_load) loads;
	struct uwc_arena arena; /* its account is charged for the loads too */
	struct uwc_map bodies;	/* by a jitdump's code index */
	uint64_t size;		/* of the file, which is set before each reading */
	uint64_t resume_at;	/* where to read on once the file has grown */
	uint64_t first_time;
	uint16_t elf_machine;
	bool big_endian;
	bool has_warned;
};

struct uwc_jit_match {
	const struct uwc_jit_load *load; /* NULL if there is none */
	uint64_t first_time;		 /* the answer is the same from then */
	uint64_t last_time;
	bool certain; /* no other piece can have been meant */
	const struct uwc_jit_file *table;
};

/* Each returns 0 or an enum unwcore_error. */
int uwc_jit_file_add(struct uwc_jit_file *table, uint64_t start, uint64_t size, uint64_t time,
		     const struct uwc_jit_code *body);
/* Call it between adding and matching. A table that it fails on is left empty. */
int uwc_jit_file_index(struct uwc_jit_file *table);
struct uwc_jit_match uwc_jit_file_match(const struct uwc_jit_file *table, uint64_t addr,
					uint64_t time);
void uwc_jit_file_clear(struct uwc_jit_file *table);

/* Each adds what the file has from `resume_at` on. After an error, the intact part is there. */
int uwc_read_perf_map(struct uwc_jit_file *table, int fd);
int uwc_read_jitdump(struct uwc_jit_file *table, int fd);

/* As uwc_rules_find(), from the piece's own unwind data. */
bool uwc_jit_load_rule(struct uwc_account *account, const struct uwc_jit_file *table,
		       const struct uwc_jit_load *load, uint64_t addr, struct uwc_row *row);
