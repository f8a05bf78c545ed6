/* SPDX-License-Identifier: MIT */
/* Checking a sample, and taking its registers and dump. */
#include "base/sized.h"
#include "walk/worker.h"

#define KNOWN_SAMPLE_FLAGS                                                                         \
	(UNWCORE_SAMPLE_KERNEL | UNWCORE_SAMPLE_WHOLE_STACK | UNWCORE_SAMPLE_UNWOUND)

static int check_sample(const struct unwcore_sample *sample)
{
	if ((sample->reg_mask && !sample->regs) || (sample->stack_size && !sample->stack) ||
	    (sample->kernel_chain_count && !sample->kernel_chain) ||
	    (sample->user_chain_count && !sample->user_chain) || sample->one_late_percent > 100)
		return UNWCORE_E_INVALID;
	if (sample->flags & ~KNOWN_SAMPLE_FLAGS || sample->skew > UNWCORE_SKEW_LATE)
		return UNWCORE_E_UNSUPPORTED;
	return 0;
}

int uwc_walk_init(struct uwc_walk *walk, unwcore_worker *worker, const unwcore_space *space,
		  const struct unwcore_sample *sample, struct unwcore_sample *copy)
{
	static const struct uwc_mapping nowhere;

	if (!worker || !space || !sample)
		return UNWCORE_E_INVALID;
	if (sample->size != sizeof(*sample)) {
		int error = uwc_sized_in(copy, sizeof(*copy), sample);

		if (error)
			return error;
		sample = copy;
	}
	*walk = (struct uwc_walk){ .worker = worker,
				   .code = worker->code,
				   .arch = uwc_arch_by_id(sample->arch),
				   .space = space,
				   .sample = sample,
				   .recent = &nowhere };
	return check_sample(sample);
}

static void import_registers(const struct uwc_walk *walk, struct uwc_regs *regs)
{
	const struct uwc_arch *arch = walk->arch;
	const struct unwcore_sample *sample = walk->sample;
	uint64_t word_mask = arch->word_size == 8 ? UINT64_MAX : UINT32_MAX;
	uint64_t known = sample->reg_mask & (UWC_BIT(arch->reg_count) - 1);

	if (known == UWC_BIT(arch->reg_count) - 1 && arch->word_size == 8)
		memcpy(regs->value, sample->regs, arch->reg_count * sizeof(regs->value[0]));
	else
		for (size_t reg = 0; reg < arch->reg_count; reg++)
			regs->value[reg] = known & UWC_BIT(reg) ? sample->regs[reg] & word_mask : 0;
	regs->known = known;
	/* A precise sample at a system call's edge can have a kernel pc over a user sp. */
	if (regs->value[arch->pc] >= arch->user_end)
		regs->known &= ~UWC_BIT(arch->pc);
}

/* Signatures fill the bits above the kernel's address size, which no recording states. */
static uint64_t signature_bits(const struct uwc_walk *walk, uint64_t sp)
{
	const struct uwc_arch *arch = walk->arch;
	const struct uwc_mapping *mappings = walk->space->mappings;
	size_t count = walk->space->count;

	if (!arch->signs_pointers || !count)
		return 0;

	uint64_t highest = sp | (mappings[count - 1].start + mappings[count - 1].size);

	return ~(UINT64_MAX >> __builtin_clzll(highest | 1));
}

bool uwc_walk_load(struct uwc_walk *walk, struct uwc_regs *regs)
{
	const struct unwcore_sample *sample = walk->sample;
	const struct uwc_arch *arch = walk->arch;

	import_registers(walk, regs);
	if (!(regs->known & UWC_BIT(arch->pc)) || !(regs->known & UWC_BIT(arch->sp)) ||
	    !sample->stack_size)
		return false;
	walk->stack =
		(struct uwc_stack){ sample->stack, regs->value[arch->sp], sample->stack_size,
				    arch->word_size, signature_bits(walk, regs->value[arch->sp]) };
	return true;
}
