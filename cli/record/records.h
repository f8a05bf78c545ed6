/* SPDX-License-Identifier: MIT */
/* Making the records that the kernel does not give, in this machine's byte order. */
#pragma once

#include "cli/record/events.h"
#include "cli/record/saver/saver.h"

/* The fixed part of a PERF_RECORD_MMAP2, which the path follows. */
struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, offset;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		} file;
		struct {
			uint8_t size, unused[3], bytes[20];
		} build_id; /* with UWC_MISC_MMAP_BUILD_ID */
	};
	uint32_t protection, flags;
};

/* Of a PERF_RECORD_FORK or PERF_RECORD_EXIT. */
struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

/* What ends each record that is not a sample. A time of 0 is before the recording began. */
struct record_origin {
	uint32_t pid, tid;
	uint64_t time;
};

/* With several events, records name theirs by its role, and side-band records by EVENT_MAIN. */
static inline bool has_identifiers(const struct chosen_events *events)
{
	return events->by_role[EVENT_MAIN].attr.sample_type & PERF_SAMPLE_IDENTIFIER;
}

static inline bool has_switches(const struct chosen_events *events)
{
	return events->by_role[EVENT_MAIN].attr.context_switch;
}

/* Returns where the record starts, for one of the two calls that end it. */
size_t begin_record(struct uwc_text *out, uint32_t type, uint16_t misc);
/* For the types that are perf's own. */
void end_record(struct uwc_text *out, size_t start);
/* For the kernel's types. */
void end_kernel_record(struct uwc_text *out, size_t start, const struct chosen_events *events,
		       struct record_origin origin);

void add_u32(struct uwc_text *out, uint32_t number);
void add_u64(struct uwc_text *out, uint64_t number);
/* With at least one NUL, and up to a multiple of 8 bytes. */
void add_padded_string(struct uwc_text *out, const char *string);

/* Adds a PERF_RECORD_SWITCH. */
void add_switch(struct uwc_text *out, const struct chosen_events *events, bool leaves_cpu,
		struct record_origin origin);

/* What the record says. The path is borrowed. */
struct mapped_file mapping_of(const struct mmap2_record *record, const char *path);
/* Puts the mapping's build-id, if it has one, in place of the record's inode. */
void set_build_id(struct mmap2_record *record, const struct mapped_file *mapping);
/* Adds the record of a mapping that is older than the recording. */
void add_old_mapping(struct uwc_text *out, const struct chosen_events *events,
		     const struct mmap2_record *record, const char *path);
