/* SPDX-License-Identifier: MIT */
/* Recognises and reads the samples of --off-cpu. */
#include "input/perfdata/off_cpu.h"

#include "base/strings.h"

#define EVENT_NAME "offcpu-time"

bool uwc_perf_event_is_off_cpu(const struct uwc_perf_event *event)
{
	/* Modifiers may follow the name. */
	return uwc_perf_event_is_bpf_output(event) && uwc_starts_with(event->name, EVENT_NAME);
}

bool uwc_off_cpu_parse(struct uwc_cursor raw, struct uwc_off_cpu_wait *wait)
{
	uint64_t task = uwc_take_u64(&raw);

	wait->task = (struct uwc_task_id){ .pid = (int32_t)task, .tid = (int32_t)(task >> 32) };
	wait->nanoseconds = uwc_take_u64(&raw);

	uint64_t count = uwc_take_u64(&raw);

	wait->chain = raw.at;
	wait->chain_count = count;
	return !raw.failed && count <= raw.left / UWC_WORD;
}
