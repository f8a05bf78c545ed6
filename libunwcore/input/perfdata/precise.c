/* SPDX-License-Identifier: MIT */
/*
 * PEBS and IBS report the ip of the instruction that caused an event. The kernel takes the stack
 * pointer either from the PEBS record, just after that instruction, or from the interrupt, later.
 */
#include "input/perfdata/precise.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/strings.h"

#define FLAGS_REGISTER 9 /* in perf's numbering */
#define FLAGS_ALWAYS_SET 2

/* Reads a decimal number of at most ten bits, and steps over one separator. */
static uint32_t take_number(const char **text, const char *separators)
{
	char *end;
	unsigned long number = strtoul(*text, &end, 10);

	*text = *end && strchr(separators, *end) ? end + 1 : "";
	return UWC_MIN(number, 1023);
}

static bool is_vendor(const struct uwc_host *host, const char *vendor)
{
	return uwc_starts_with(host->cpu_id, vendor);
}

/* Ice Lake, Tremont and all that followed. Kaby Lake and Comet Lake have numbers among theirs. */
static bool has_adaptive_pebs(uint32_t family, uint32_t model)
{
	if (family != 6)
		return family > 15;
	if (model == 0x8e || model == 0x9e || model == 0xa5 || model == 0xa6)
		return false;
	return model >= 0x86 || model == 0x6a || model == 0x6c || model == 0x7d || model == 0x7e;
}

void uwc_host_classify(struct uwc_host *host)
{
	const char *text = host->release;
	uint32_t major = take_number(&text, ".");
	uint32_t minor = take_number(&text, ".");

	host->version = UWC_KERNEL_VERSION(major, minor, take_number(&text, "."));
	host->has_ibs |= is_vendor(host, "AuthenticAMD") || is_vendor(host, "HygonGenuine");
	if (is_vendor(host, "GenuineIntel,")) {
		text = host->cpu_id + strlen("GenuineIntel,");

		uint32_t family = take_number(&text, ",");

		host->has_adaptive_pebs = has_adaptive_pebs(family, take_number(&text, ","));
	}
}

/* Whether the kernel has 71dcc11c2cd9, which takes user registers from adaptive PEBS records. */
static bool takes_user_regs_from_record(uint32_t version)
{
	static const uint32_t backports[] = {
		UWC_KERNEL_VERSION(5, 4, 293),	UWC_KERNEL_VERSION(5, 10, 237),
		UWC_KERNEL_VERSION(5, 15, 181), UWC_KERNEL_VERSION(6, 1, 135),
		UWC_KERNEL_VERSION(6, 6, 88),	UWC_KERNEL_VERSION(6, 12, 25),
		UWC_KERNEL_VERSION(6, 14, 4),
	};

	for (size_t i = 0; i < UWC_COUNT(backports); i++)
		if (version >> 10 == backports[i] >> 10)
			return version >= backports[i];
	return version >= UWC_KERNEL_VERSION(6, 15, 0);
}

/* For years the kernel reported made-up flags with adaptive PEBS. */
static bool has_made_up_flags(const struct uwc_perf_event *event,
			      const struct uwc_sample_parts *parts)
{
	uint64_t bit = UINT64_C(1) << FLAGS_REGISTER;
	size_t index = uwc_bit_count(event->user_reg_mask & (bit - 1));

	return parts->user_regs.values && (event->user_reg_mask & bit) &&
	       !(uwc_load64(parts->user_regs.values + index * sizeof(bit), event->big_endian) &
		 FLAGS_ALWAYS_SET);
}

uint32_t uwc_precise_skew(const struct uwc_host *host, const struct uwc_perf_event *event,
			  const struct uwc_sample_parts *parts)
{
	bool from_record;

	if (host->has_ibs)
		from_record = false;
	else if (host->version && host->version < UWC_KERNEL_VERSION(4, 9, 0))
		from_record = true;
	else if (event->fields & UWC_FIELD_REGS_INTR)
		from_record = !host->version || host->version >= UWC_KERNEL_VERSION(4, 18, 0) ||
			      !(event->fields & UWC_FIELD_CALLCHAIN);
	else
		from_record = takes_user_regs_from_record(host->version) &&
			      (host->has_adaptive_pebs || has_made_up_flags(event, parts));
	return from_record ? UNWCORE_SKEW_AFTER : UNWCORE_SKEW_LATE;
}

bool uwc_chain_starts_at_interrupt(const struct uwc_host *host)
{
	uint32_t since =
		host->has_ibs ? UWC_KERNEL_VERSION(5, 19, 0) : UWC_KERNEL_VERSION(4, 18, 0);

	return !host->version || host->version >= since;
}
