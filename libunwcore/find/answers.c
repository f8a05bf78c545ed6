/* SPDX-License-Identifier: MIT */
/* Recalling answers from a pack, and telling them to an observer. */
#include "find/answers.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/path.h"
#include "find/pack.h"
#include "find/search.h"

static const char *const topic_names[UWC_TOPICS] = {
	[UWC_TOPIC_BINARY] = "binary",
	[UWC_TOPIC_SAVED_BINARY] = "saved-binary",
	[UWC_TOPIC_PROGRAM] = "program",
	[UWC_TOPIC_DEBUG] = "debug",
	[UWC_TOPIC_DWZ] = "dwz",
	[UWC_TOPIC_DWP] = "dwp",
	[UWC_TOPIC_DWO] = "dwo",
	[UWC_TOPIC_VDSO] = "vdso",
	[UWC_TOPIC_KERNEL_IMAGE] = "kernel-image",
	[UWC_TOPIC_KALLSYMS] = "kallsyms",
	[UWC_TOPIC_PERF_MAP] = "perf-map",
	[UWC_TOPIC_JITDUMP] = "jitdump",
	[UWC_TOPIC_CACHE] = "cache",
	[UWC_TOPIC_RECORDING] = "recording",
	[UWC_TOPIC_CONTAINER] = "container",
	[UWC_TOPIC_DOUBT] = "doubt",
	[UWC_TOPIC_JIT_FILES_TIME] = "jit-files-time",
	[UWC_TOPIC_MAP_CHOICE] = "map-choice",
	[UWC_TOPIC_MISTAKEN_ID] = "mistaken-id",
	[UWC_TOPIC_NAMED_KERNEL] = "named-kernel",
	[UWC_TOPIC_OTHER_HOST] = "other-host",
	[UWC_TOPIC_OWN_VDSO] = "own-vdso",
};

struct uwc_host_question uwc_question_about(enum uwc_topic topic,
					    const struct unwcore_module_id *id)
{
	return (struct uwc_host_question){ .topic = topic,
					   .build_id = id->build_id,
					   .build_id_size = id->build_id_size,
					   .numbers = { id->inode, id->inode_generation },
					   .path = id->path };
}

void uwc_spell_question(const struct uwc_host_question *question, char text[UWC_MAX_QUESTION])
{
	char hex[UWC_HEX_ID_SIZE];

	uwc_hex_id(question->build_id, question->build_id_size, hex);
	snprintf(text, UWC_MAX_QUESTION, "%s %s %" PRIu64 ",%" PRIu64 ",%" PRIu64 " %s",
		 topic_names[question->topic], *hex ? hex : "-", question->numbers[0],
		 question->numbers[1], question->numbers[2], question->path ? question->path : "");
}

const struct uwc_answer *uwc_recall(const struct uwc_finder *finder,
				    struct uwc_host_question question)
{
	char text[UWC_MAX_QUESTION];

	if (!finder->pack)
		return NULL;
	uwc_spell_question(&question, text);
	return uwc_pack_answer(finder->pack, text);
}

void uwc_tell(const struct uwc_finder *finder, struct uwc_host_question question,
	      struct uwc_finding finding)
{
	if (finder->observer)
		finder->observer->note(finder->observer->context, &question, &finding);
}

int64_t uwc_recall_or(const struct uwc_finder *finder, struct uwc_host_question question,
		      int64_t here)
{
	const struct uwc_answer *answer = uwc_recall(finder, question);
	int64_t number = answer ? answer->number : here;

	uwc_tell(finder, question, (struct uwc_finding){ .number = number });
	return number;
}

bool uwc_answer_path(const struct uwc_finder *finder, const struct uwc_answer *answer,
		     char path[PATH_MAX])
{
	struct stat status;

	if (!answer || !*answer->file || !uwc_join_path(path, finder->pack->folder, answer->file))
		return false;

	bool exists = lstat(path, &status) == 0 && S_ISREG(status.st_mode);

	if (exists && status.st_size == answer->number)
		return true;
	uwc_log(finder->options, UNWCORE_LOG_WARNING, "%s: %s; copy the pack again", path,
		exists ? "it has another size than when it was packed"
		       : "it is missing from the pack");
	return false;
}

void uwc_check_packed_recording(const struct uwc_finder *finder)
{
	struct uwc_host_question question = { .topic = UWC_TOPIC_RECORDING };
	char path[PATH_MAX];

	for (const struct uwc_answer *part; (part = uwc_recall(finder, question));
	     question.numbers[0]++)
		uwc_answer_path(finder, part, path);
}

int uwc_answer_open(const struct uwc_finder *finder, const struct uwc_answer *answer)
{
	char path[PATH_MAX];

	return uwc_answer_path(finder, answer, path) ? uwc_open_under(finder->options, NULL, path)
						     : UNWCORE_E_NOT_FOUND;
}
