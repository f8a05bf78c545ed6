/* SPDX-License-Identifier: MIT */
/*
 * Chooses what to say of a cause. Each function appends "why", or "why; what would help". Advice is
 * given only where it would help this recording, and never names an option that was in force.
 */
#pragma once

#include "cli/advice/recorder.h"
#include "cli/advice/runtimes.h"
#include "cli/advice/short_dumps.h"
#include "cli/options.h"

/* What is wrong with a chain. */
enum flaw {
	FLAW_END, /* it is short */
	FLAW_SCAN,
	FLAW_INFERRED,
	FLAW_GAP
};

/* What a group of chains with one flaw have in common. */
struct circumstances {
	enum flaw flaw;
	uint32_t end; /* enum unwcore_end, for FLAW_END */
	/* Of the frame whose caller is missing or guessed; NULL if that is in no mapping. */
	const struct uwc_module_info *module;
	int binary_status;     /* 0, or why the module's file cannot be used */
	enum runtime runtime;  /* of the module; in JIT code or with no dump, of its process */
	bool is_rare_in_jit;   /* nearly all of that process's JIT code is unwound */
	bool has_jit_frames;   /* in a chain that came without a dump */
	bool ends_in_start_up; /* at the C library's caller of main() or of a thread's function */
	bool has_user_frames;
	bool lacks_user_chains;	  /* user samples of the recording came without theirs */
	uint32_t recorded_frames; /* that count against the kernel's limit; 0 with a dump */
	uint32_t max_stack;	  /* that limit */
	bool has_sp;
	bool has_dump;
	bool is_stored; /* the chain comes finished from the recording */
	bool has_skew;
	bool has_few_registers;
	bool was_unwound; /* before: the recorded chain is not a walk of frame pointers */
	bool is_precise;
	bool lacks_decoder; /* the code is x86, and the library was built without Zydis */
	bool event_has_dumps;
	bool event_has_chains;
	bool has_kernel_samples; /* anywhere in the recording, so its maker has that privilege */
	struct recorder recorder;
	const struct options *options;
};

/* For any flaw but a short dump. */
void advise_on_chains(const struct circumstances *chains, struct uwc_text *text);
void advise_on_short_dumps(enum short_dump kind, const struct short_dump_totals *totals,
			   struct uwc_text *text);

/* These two return static text, which starts with its own punctuation and may be "". */
const char *advice_on_build_ids(const struct recorder *recorder);
const char *advice_on_losses(const struct recorder *recorder);
