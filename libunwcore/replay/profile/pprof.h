/* SPDX-License-Identifier: MIT */
/*
 * The tables of a pprof profile, after profile.proto. Ids are given in sample order. Addresses are
 * those of the ELF files, so that all processes share their locations.
 */
#pragma once

#include "replay/profile/functions.h"
#include "replay/profile/profile.h"

/* The field numbers of profile.proto. */
enum {
	PPROF_PROFILE_SAMPLE_TYPE = 1,
	PPROF_PROFILE_SAMPLE = 2,
	PPROF_PROFILE_MAPPING = 3,
	PPROF_PROFILE_LOCATION = 4,
	PPROF_PROFILE_FUNCTION = 5,
	PPROF_PROFILE_STRING = 6,
	PPROF_PROFILE_TIME = 9,
	PPROF_PROFILE_DURATION = 10,
	PPROF_PROFILE_PERIOD_TYPE = 11,
	PPROF_PROFILE_PERIOD = 12,
	PPROF_PROFILE_DEFAULT_SAMPLE_TYPE = 14,
	PPROF_ID = 1, /* of a mapping, a location or a function */
	PPROF_TYPE_NAME = 1,
	PPROF_TYPE_UNIT = 2,
	PPROF_SAMPLE_LOCATIONS = 1,
	PPROF_SAMPLE_VALUES = 2,
	PPROF_SAMPLE_LABEL = 3,
	PPROF_LABEL_KEY = 1,
	PPROF_LABEL_STRING = 2,
	PPROF_LABEL_NUMBER = 3,
	PPROF_MAPPING_START = 2,
	PPROF_MAPPING_LIMIT = 3,
	PPROF_MAPPING_FILE_OFFSET = 4,
	PPROF_MAPPING_FILE = 5,
	PPROF_MAPPING_BUILD_ID = 6,
	PPROF_MAPPING_HAS_FUNCTIONS = 7,
	PPROF_MAPPING_HAS_FILES = 8,
	PPROF_MAPPING_HAS_LINES = 9,
	PPROF_MAPPING_HAS_INLINE_FRAMES = 10,
	PPROF_LOCATION_MAPPING = 2,
	PPROF_LOCATION_ADDRESS = 3,
	PPROF_LOCATION_LINE = 4,
	PPROF_LINE_FUNCTION = 1,
	PPROF_LINE_NUMBER = 2,
	PPROF_FUNCTION_NAME = 2,
	PPROF_FUNCTION_SYSTEM_NAME = 3,
	PPROF_FUNCTION_FILE = 4
};

/* A label in the call tree is a location's id, with this bit if a gap follows it. */
#define UWC_PPROF_GAP (UINT32_C(1) << 31)

/* What pprof calls a sample's labels. Each child of the tree's root stands for one of these. */
struct uwc_pprof_origin {
	uint32_t event; /* the index of its `sum` */
	int32_t pid;
	int32_t tid;
	uint32_t comm; /* a string's id */
	uint32_t end;
	uint32_t guesses; /* a bit for each method that guessed a frame */
	uint32_t has_gap;
};

struct uwc_pprof_mapping {
	const struct uwc_module_info *module;
	uint64_t start;
	uint64_t limit;
	uint64_t file_offset;
	bool has_names; /* from the binary, or from what stands in for it */
};

struct uwc_pprof {
	struct uwc_interner strings;
	struct uwc_interner origins;
	/* In these two, an id is the number plus one. */
	struct uwc_interner locations;	  /* encoded messages without their ids */
	struct uwc_interner functions;	  /* records (functions.h), each followed by its file */
	struct uwc_interner mapping_keys; /* numbers the mappings, by module and file offset */
	UWC_ARRAY(struct uwc_pprof_mapping) mappings;
	UWC_ARRAY(struct uwc_tally) totals; /* by the index of an event's `sum` */
	uint32_t gap_location;		    /* its id, once it is needed */
	/* Of the recordings that have ended. The start is in nanoseconds since 1970, or 0. */
	int64_t start;
	uint64_t duration;
	/* Of the current one, or 0. */
	uint64_t first_time;
	uint64_t last_time;
	/* A message that is being encoded, one inside it, and a string. */
	struct uwc_text message;
	struct uwc_text part;
	struct uwc_text string;
};

/* Returns NULL if out of memory. */
struct uwc_pprof *uwc_pprof_new(void);
void uwc_pprof_free(struct uwc_pprof *pprof);
/* Returns the id of the string, once it is escaped. */
uint32_t uwc_pprof_string(struct uwc_pprof *pprof, const char *string);
/* Returns UNWCORE_E_NO_MEMORY if anything has been left out of the tables, or else 0. */
int uwc_pprof_error(const struct uwc_pprof *pprof);
/* The id of the string that a function with its final name is shown as. */
uint32_t uwc_pprof_function_name(struct uwc_pprof *pprof,
				 const struct uwc_profile_function *function);
/* A describer's `describe` and `condense`, whose context is the profile. */
void uwc_pprof_describe(void *context, const struct uwc_frame_location *location,
			const struct unwcore_name *names, size_t count, struct uwc_text *text);
int uwc_pprof_note_pieces(void *context, struct uwc_frame_location *const *locations, size_t count,
			  struct uwc_text *texts);
int uwc_pprof_plan(struct uwc_profile *profile, const struct uwc_replay_sample *sample);
void uwc_pprof_end_recording(struct uwc_pprof *pprof, int64_t wall_clock_offset);
int uwc_pprof_write(struct uwc_profile *profile, const struct uwc_replay_events *events,
		    uwc_profile_writer *write, void *context);
