/* SPDX-License-Identifier: MIT */
/* Reading a sample's stack pointer while the sample is put in order. */
#include "input/perfdata/user_regs.h"

/* Translates registers that hold their own indexes. */
struct uwc_reg_places uwc_find_reg_places(const struct uwc_arch *arch, uint64_t mask)
{
	uint64_t indexes[64], translated[UWC_SAMPLE_REGS];
	struct uwc_perf_regs sampled = { .mask = mask, .values = indexes };

	for (uint32_t i = 0; i < 64; i++)
		indexes[i] = i;

	struct uwc_reg_places places = { .known = uwc_arch_translate_perf_regs(arch, &sampled,
									       translated) };

	for (; places.known >> places.count; places.count++)
		if (places.known & UWC_BIT(places.count))
			places.index[places.count] = (uint8_t)translated[places.count];
	return places;
}

static uint32_t index_of_sp(const struct uwc_metadata *metadata, struct uwc_user_regs regs)
{
	uint64_t values[64];
	struct uwc_perf_regs sampled = { .machine = metadata->host.machine,
					 .word_size = regs.word_size,
					 .mask = regs.mask,
					 .values = values };

	for (uint32_t i = 0; i < regs.count; i++)
		values[i] = uwc_le64(regs.values + i * sizeof(values[0]));

	const struct uwc_arch *arch = metadata->big_endian ? NULL : uwc_arch_by_perf_regs(&sampled);

	if (!arch)
		return regs.count;

	struct uwc_reg_places places = uwc_find_reg_places(arch, regs.mask);

	return places.known & UWC_BIT(arch->sp) ? places.index[arch->sp] : regs.count;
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
