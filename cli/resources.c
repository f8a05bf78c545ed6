/* SPDX-License-Identifier: MIT */
/*
 * Under a limit on memory, a third goes to the store and a quarter to the threads. The rest is for
 * what has no bound: the profile, and the binary in use, which the store never evicts.
 */
#include "cli/resources.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/array.h"
#include "cli/cgroup.h"

#define MIB (UINT64_C(1) << 20)
#define LEAST_USUAL_STORE_BYTES (1024 * MIB)
#define WORKER_BYTES (32 * MIB)
#define LEAST_WORKER_BYTES MIB
/* A thread's stack, and its batches on their way through the stages. */
#define THREAD_BYTES (16 * MIB)
/* Mapped windows and a heap of huge pages may each hold some hundred MiB that are not in use. */
#define AMPLE_BYTES (1024 * MIB)
/* What a 32-bit process can count on. */
#define SMALL_ADDRESS_SPACE (3072 * MIB)

#define MAX_OPEN_FILES 4096
/* The standard three, the recording, the output, and those that a search needs for a moment. */
#define RESERVED_FILES 8

struct memory_plan plan_memory(struct memory_limits limits)
{
	uint64_t limit = UWC_MIN(limits.cgroup, limits.address_space);
	/* Unlike a library, the command may take half of the machine's memory. */
	uint64_t usual = UWC_MAX(limits.physical / 2, LEAST_USUAL_STORE_BYTES);
	uint64_t threads = limit / 4 / (WORKER_BYTES + THREAD_BYTES);

	return (struct memory_plan){
		.store_bytes = UWC_MAX(UWC_MIN(usual, limit / 3), 1),
		.worker_bytes = UWC_MAX(UWC_MIN(WORKER_BYTES, limit / 6), LEAST_WORKER_BYTES),
		.most_threads = (unsigned)UWC_MAX(UWC_MIN(threads, UINT16_MAX), 1),
		/* A mapped file fills address space, but a cgroup can reclaim its pages. */
		.maps_recording = limits.address_space >= AMPLE_BYTES,
		/* The store's budget leaves out mapped DWARF. */
		.maps_dwarf = limits.address_space == UINT64_MAX,
		.has_huge_pages = limits.address_space == UINT64_MAX && limit >= AMPLE_BYTES,
	};
}

static uint64_t soft_limit(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX
									      : limit.rlim_cur;
}

/* The program and its libraries take tens of MiB before it does anything. */
static uint64_t unused_address_space(uint64_t page_bytes)
{
	uint64_t limit = soft_limit(RLIMIT_AS);
	FILE *sizes = limit == UINT64_MAX ? NULL : fopen("/proc/self/statm", "re");
	char line[32];

	if (!sizes)
		return limit;

	uint64_t used =
		fgets(line, sizeof(line), sizes) ? strtoull(line, NULL, 10) * page_bytes : 0;

	fclose(sizes);
	return limit - UWC_MIN(limit, used);
}

const struct memory_plan *memory_plan(void)
{
	static struct memory_plan plan;

	if (plan.store_bytes)
		return &plan;

	long pages = sysconf(_SC_PHYS_PAGES);
	uint64_t page_bytes = sysconf(_SC_PAGESIZE);
	uint64_t unused = unused_address_space(page_bytes), data = soft_limit(RLIMIT_DATA);
	struct memory_limits limits = { .physical = UWC_MAX(pages, 0) * page_bytes,
					.cgroup = cgroup_memory_limit("/proc/self"),
					.address_space = UWC_MIN(unused, data) };

	if (sizeof(void *) == sizeof(uint32_t))
		limits.address_space = UWC_MIN(limits.address_space, SMALL_ADDRESS_SPACE);
	plan = plan_memory(limits);
	return &plan;
}

/* The store gets half of what is not reserved, and the files of a directory recording the rest. */
uint32_t plan_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return 0;

	struct rlimit raised = { limit.rlim_max, limit.rlim_max };

	if (!setrlimit(RLIMIT_NOFILE, &raised))
		limit = raised;
	return UWC_MIN((UWC_MAX(limit.rlim_cur, RESERVED_FILES + 2) - RESERVED_FILES) / 2,
		       MAX_OPEN_FILES);
}
