/* SPDX-License-Identifier: MIT */
/* Finding the user's registers in a sample. */
#pragma once

#include "arch/arch.h"
#include "input/perfdata/header.h"

#define UWC_NO_SP UINT64_MAX

struct uwc_user_regs {
	const uint8_t *values;
	uint64_t mask;
	uint32_t word_size; /* of the task */
	uint32_t count;	    /* 0 if there are none */
};

/* Which of the registers of the latest sample was sp. It starts zeroed. */
struct uwc_sp_finder {
	uint64_t mask;
	uint32_t word_size;
	uint32_t index; /* beyond the last if none was */
};

/* Where each of a CPU's registers is among the values of the samples with one mask. */
struct uwc_reg_places {
	uint64_t known;
	uint32_t count;			/* the highest known register, plus one */
	uint8_t index[UWC_SAMPLE_REGS]; /* 0 for one that is not known */
};

struct uwc_reg_places uwc_find_reg_places(const struct uwc_arch *arch, uint64_t mask);

/* Takes the `misc` of a record's header. */
static inline bool uwc_is_user_mode(uint16_t misc)
{
	return !(misc & UWC_MODE_MASK) || (misc & UWC_MODE_MASK) == UWC_MODE_USER;
}

static inline struct uwc_user_regs uwc_user_regs(const struct uwc_perf_event *event, uint16_t misc,
						 const struct uwc_sample_parts *parts)
{
	const struct uwc_sampled_regs *regs = &parts->user_regs;
	uint64_t mask = event->user_reg_mask;
	uint32_t count = event->user_reg_count;

	/* In any other mode, the interrupt's registers are not the user's. */
	if ((!regs->abi || !count) && uwc_is_user_mode(misc)) {
		regs = &parts->interrupt_regs;
		mask = event->interrupt_reg_mask;
		count = event->interrupt_reg_count;
	}
	return (struct uwc_user_regs){ regs->values, mask, regs->abi & UWC_ABI_32 ? 4 : 8,
				       regs->abi ? count : 0 };
}

/* The stack pointer alone, or UWC_NO_SP. Far cheaper than importing all the registers. */
uint64_t uwc_find_sp(struct uwc_sp_finder *finder, const struct uwc_metadata *metadata,
		     struct uwc_user_regs regs);
