/* SPDX-License-Identifier: MIT */
/* Reading a sample's stack pointer while the sample is put in order. */
#include "input/perfdata/user_regs.h"

#include "arch/arch.h"

/* Imports registers that hold their own indexes. */
static uint32_t index_of_sp(const struct uwc_metadata *metadata, struct uwc_user_regs regs)
{
	uint64_t indexes[64];
	struct uwc_perf_regs sampled = { .machine = metadata->host.machine,
					 .word_size = regs.word_size,
					 .mask = regs.mask,
					 .values = indexes };
	const struct uwc_arch *arch = metadata->big_endian ? NULL : uwc_arch_by_perf_regs(&sampled);
	struct uwc_regs imported = { 0 };

	if (!arch)
		return regs.count;
	for (uint32_t i = 0; i < regs.count; i++)
		indexes[i] = i;
	uwc_arch_import_perf_regs(arch, &sampled, &imported);
	return imported.known & UWC_BIT(arch->sp) ? imported.value[arch->sp] : regs.count;
}

uint64_t uwc_find_sp(struct uwc_sp_finder *finder, const struct uwc_metadata *metadata,
		     struct uwc_user_regs regs)
{
	if (regs.count == 0)
		return UWC_NO_SP;
	if (finder->mask != regs.mask || finder->word_size != regs.word_size)
		*finder = (struct uwc_sp_finder){ regs.mask, regs.word_size,
						  index_of_sp(metadata, regs) };
	if (finder->index >= regs.count)
		return UWC_NO_SP;

	const uint8_t *value = regs.values + finder->index * sizeof(uint64_t);

	return regs.word_size == 4 ? uwc_le32(value) : uwc_le64(value);
}
