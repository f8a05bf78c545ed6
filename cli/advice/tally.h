/* SPDX-License-Identifier: MIT */
/* A count of chains that remembers one of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tally {
	uint64_t chains;
	size_t recording; /* of the example, among the run's recordings */
	uint64_t sample;  /* the example's number in that recording */
	bool is_stored;	  /* the example's chain came finished, without its dump */
};

/* The example comes from the larger of the two, and from `tally` if they are equal. */
static inline void tally_add(struct tally *tally, struct tally more)
{
	uint64_t chains = tally->chains + more.chains;

	if (more.chains > tally->chains)
		*tally = more;
	tally->chains = chains;
}
