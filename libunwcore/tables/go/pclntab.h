/* SPDX-License-Identifier: MIT */
/*
 * Go's function table, from which its runtime makes tracebacks, and which stripping therefore
 * leaves. Only the index of functions is read whole. It has no checksum, so each read checks what
 * the table says twice, and fails if that differs. One user at a time.
 */
#pragma once

#include "elf/section.h"
#include "tables/go/module.h"

struct uwc_pclntab {
	struct uwc_account *account;
	struct uwc_go_module module;
	struct uwc_section whole; /* from the header to the last `_func` */
	struct uwc_section index; /* the start of UWC_GO_FUNCTAB */
	struct uwc_section function_names;
	struct uwc_section file_names;
	struct uwc_section funcdata;
};

/* A pc-value table gives a number for each instruction. This many bytes have the same one. */
struct uwc_go_run {
	uint64_t end; /* a vaddr; the run starts where the one before ends */
	int32_t value;
};

typedef UWC_ARRAY(struct uwc_go_run) uwc_go_runs;

enum uwc_go_values {
	UWC_GO_FRAME_SIZE, /* how far sp has moved since the entry */
	UWC_GO_FILE,
	UWC_GO_LINE,
	UWC_GO_CALL, /* the innermost inlined call, as an index in the inline tree; or -1 */
	UWC_GO_VALUES_COUNT
};

struct uwc_go_function {
	/* C functions and the linker's trampolines have no values, and end at the next function. */
	struct uwc_range code;
	uint32_t name;
	uint32_t values[UWC_GO_VALUES_COUNT]; /* offsets in UWC_GO_PCTAB, or 0 for none */
	uint32_t first_file;		      /* its package's index in UWC_GO_CUTAB */
	uint32_t inline_tree;		      /* an offset in `funcdata` */
	bool is_top_frame;		      /* Go's tracebacks end here */
	bool writes_sp;			      /* in a way that its frame sizes do not describe */
};

struct uwc_go_call {
	uint32_t name;
	uint64_t site; /* a vaddr that has the call's file, line and enclosing call */
};

/* `table` starts zeroed, and has to be closed in any case. */
enum uwc_go_state uwc_pclntab_open(struct uwc_pclntab *table, struct uwc_binary *binary,
				   struct uwc_account *account);
void uwc_pclntab_close(struct uwc_pclntab *table);

/* Functions are numbered by address. The number after the last one gives its end. */
uint64_t uwc_pclntab_start(const struct uwc_pclntab *table, size_t number);
/* How many functions start at or before `vaddr`. */
size_t uwc_pclntab_count_up_to(const struct uwc_pclntab *table, uint64_t vaddr);

/* The rest return false or NULL if the table is damaged there, or memory runs out. */

/* Also gives its UWC_GO_FRAME_SIZE values, since they alone tell where it ends. */
bool uwc_pclntab_function(struct uwc_pclntab *table, size_t number,
			  struct uwc_go_function *function, uwc_go_runs *frame_sizes);
/* The runs cover the function's code, or there are none. */
bool uwc_pclntab_values(struct uwc_pclntab *table, const struct uwc_go_function *function,
			enum uwc_go_values kind, uwc_go_runs *runs);
bool uwc_pclntab_call(struct uwc_pclntab *table, const struct uwc_go_function *function,
		      int32_t index, struct uwc_go_call *call);
/* Names last until the table is closed. A file that the linker did not know is "". */
const char *uwc_pclntab_function_name(struct uwc_pclntab *table, uint32_t name);
const char *uwc_pclntab_file_name(struct uwc_pclntab *table, const struct uwc_go_function *function,
				  int32_t file);

/* The run that holds a `vaddr` of the function, or NULL if there are no runs. */
static inline const struct uwc_go_run *uwc_go_run_at(const uwc_go_runs *runs, uint64_t vaddr)
{
	size_t ended = UWC_ARRAY_UP_TO(*runs, vaddr);

	return ended < runs->count ? &runs->items[ended] : NULL;
}
