/* SPDX-License-Identifier: MIT */
/*
 * All that a replay learns from the machine that it runs on, as questions and their answers.
 *
 * `unwcore pack` observes the answers during a replay, and stores them with copies of the files. A
 * replay of the pack recalls them in place of asking its own machine. So whatever makes a result
 * depend on the machine needs a topic here.
 */
#pragma once

#include <limits.h>

#include "elf/file.h"

struct uwc_finder;

/* Their names, and what their questions and answers hold, are a stored format: docs/packs.md. */
enum uwc_topic {
	UWC_TOPIC_BINARY,
	UWC_TOPIC_SAVED_BINARY,
	UWC_TOPIC_PROGRAM,
	UWC_TOPIC_DEBUG,
	UWC_TOPIC_DWZ,
	UWC_TOPIC_DWP,
	UWC_TOPIC_DWO,
	UWC_TOPIC_VDSO,
	UWC_TOPIC_KERNEL_IMAGE,
	UWC_TOPIC_KALLSYMS,
	UWC_TOPIC_PERF_MAP,
	UWC_TOPIC_JITDUMP,
	UWC_TOPIC_CACHE,
	UWC_TOPIC_RECORDING,
	/* No file answers the rest. */
	UWC_TOPIC_CONTAINER,
	UWC_TOPIC_DOUBT,
	UWC_TOPIC_JIT_FILES_TIME,
	UWC_TOPIC_MAP_CHOICE,
	UWC_TOPIC_MISTAKEN_ID,
	UWC_TOPIC_NAMED_KERNEL,
	UWC_TOPIC_OTHER_HOST,
	UWC_TOPIC_OWN_VDSO,
	UWC_TOPICS
};

/* What a topic does not need is zero. */
struct uwc_host_question {
	enum uwc_topic topic;
	const uint8_t *build_id;
	uint32_t build_id_size;
	uint64_t numbers[3];
	const char *path;
};

/* An answer as it is observed. It lends the file, if there is one, as `elf` or as `fd`. */
struct uwc_finding {
	const struct uwc_elf *elf;
	const int *fd;
	int64_t number;
	const char *text; /* may be NULL */
};

/* An answer as a pack has it. */
struct uwc_answer {
	const char *question; /* as uwc_spell_question() gives it */
	const char *file;     /* its path within the pack, or "" */
	int64_t number;	      /* with a file, its size */
	const char *text;
	struct uwc_answer *next; /* to the same question, as when two .dwo files had one path */
};

struct uwc_observer {
	/* Runs on any thread, perhaps under a module's lock, and must not call the store. */
	void (*note)(void *context, const struct uwc_host_question *question,
		     const struct uwc_finding *finding);
	void *context;
};

#define UWC_MAX_QUESTION (PATH_MAX + 256)

/* The question that is about this module, by its build-id, path and inode. */
struct uwc_host_question uwc_question_about(enum uwc_topic topic,
					    const struct unwcore_module_id *id);
void uwc_spell_question(const struct uwc_host_question *question, char text[UWC_MAX_QUESTION]);

/* The first answer of the finder's pack. NULL if there is none, or no pack. */
const struct uwc_answer *uwc_recall(const struct uwc_finder *finder,
				    struct uwc_host_question question);
/* Tells the observer, if there is one. An answer that was recalled is told too. */
void uwc_tell(const struct uwc_finder *finder, struct uwc_host_question question,
	      struct uwc_finding finding);
/* The pack's number, or else `here`, which is this machine's answer. The observer is told. */
int64_t uwc_recall_or(const struct uwc_finder *finder, struct uwc_host_question question,
		      int64_t here);
/* The path of an answer's file. False if it has none; with a warning if that is lost or cut. */
bool uwc_answer_path(const struct uwc_finder *finder, const struct uwc_answer *answer,
		     char path[PATH_MAX]);
/* Warns of each file of the pack's recording that is lost or cut. */
void uwc_check_packed_recording(const struct uwc_finder *finder);
/* Opens that file. Returns a descriptor, UNWCORE_E_NOT_FOUND or UNWCORE_E_NO_MEMORY. */
int uwc_answer_open(const struct uwc_finder *finder, const struct uwc_answer *answer);
