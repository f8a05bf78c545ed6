/* SPDX-License-Identifier: MIT */
/* The suffixes that compilers give to copies and pieces of a function, as in `f.isra.0.cold`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "unwcore.h"

struct uwc_clone {
	size_t stem_length; /* of the symbol without those suffixes */
	bool is_part;	    /* the rest of the function calls it */
	bool is_wrapper;    /* it calls the rest of the function */
	bool may_be_go;	    /* as `main.cold` may: the function `cold` of package `main` */
};

/* Takes a raw symbol, which need not be a clone's. */
struct uwc_clone uwc_clone_of(const char *symbol);
/* Returns 1 if the frame is in a function that was written in Go, 0 if not, or an error. */
int uwc_is_go_frame(const struct unwcore_frame *frame);
