/* SPDX-License-Identifier: MIT */
/* The architectures that are built in. */
#include "arch/arch.h"
#include "unwcore.h"

#define FOR_EACH_ARCH(apply) apply(x86_64) apply(arm) apply(aarch64)

#define DECLARE(name) extern const struct uwc_arch uwc_arch_##name;
#define ADDRESS(name) &uwc_arch_##name,

FOR_EACH_ARCH(DECLARE)
static const struct uwc_arch *const arches[] = { FOR_EACH_ARCH(ADDRESS) NULL };

const struct uwc_arch *uwc_arch_by_id(uint32_t id)
{
	const struct uwc_arch *const *arch = arches;

	while (*arch && (*arch)->id != id)
		arch++;
	return *arch;
}

const struct uwc_arch *uwc_arch_by_elf(uint16_t elf_machine, uint8_t word_size)
{
	const struct uwc_arch *const *arch = arches;

	while (*arch && ((*arch)->elf_machine != elf_machine || (*arch)->word_size != word_size))
		arch++;
	return *arch;
}

const struct uwc_arch *uwc_arch_by_perf_regs(const struct uwc_perf_regs *sampled)
{
	const struct uwc_arch *const *arch = arches;

	while (*arch && !(*arch)->owns_perf_regs(sampled))
		arch++;
	return *arch;
}

const char *unwcore_arch_name(uint32_t arch)
{
	const struct uwc_arch *table = uwc_arch_by_id(arch);

	return table ? table->name : "unknown";
}
