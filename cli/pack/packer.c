/* SPDX-License-Identifier: MIT */
/* Keeps one answer for each question, and one copy of each file. */
#include "cli/pack/packer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "cli/errors.h"
#include "cli/pack/folder.h"
#include "cli/pack/vetting.h"
#include "cli/warnings.h"
#include "find/pack.h"

#define UNFINISHED "unfinished"
#define MAX_BASE_NAME 48
#define MAX_NAME (MAX_BASE_NAME + 32)

/* Identifies the file of a finding, and its version. It is hashed, so it has no padding. */
struct original {
	uint64_t device;
	struct uwc_file_stamp stamp;
	uint64_t topic;	    /* for which it was vetted; 0 for all ELF files */
	uint64_t path_hash; /* for an image in memory, such as one of an archive's libraries */
};

struct packed_file {
	struct original original;
	uint64_t size;
	char name[MAX_NAME]; /* "" if it was refused */
};

struct packed_answer {
	const struct packed_file *file; /* or NULL */
	int64_t number;
	char *text;
	char question[];
};

static struct original original_of(enum uwc_topic topic, const char *question,
				   const struct uwc_finding *finding)
{
	const struct uwc_elf *elf = finding->elf;
	int fd = elf ? elf->fd : *finding->fd;
	struct original original = { .topic = elf ? 0 : topic };
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status)) {
		original.device = status.st_dev;
		uwc_file_stamp_of(fd, &original.stamp);
		/* A file of /proc has no size, and no lasting time. */
		if (!status.st_size)
			original.stamp.modified = 0;
	} else {
		const char *name = elf && elf->path ? elf->path : question;

		original.path_hash = uwc_hash(name, strlen(name));
		original.stamp = elf ? elf->stamp : original.stamp;
	}
	return original;
}

static bool has_original(const void *file, const void *original)
{
	return !memcmp(&((const struct packed_file *)file)->original, original,
		       sizeof(struct original));
}

static const char *subject_of(const struct uwc_host_question *question)
{
	if (question->path)
		return question->path;
	return question->topic == UWC_TOPIC_VDSO ? "vdso" : "program";
}

/* The hash keeps names apart. The rest is for people, in characters that any file system takes. */
static void name_copy(const struct uwc_host_question *question, uint64_t hash, char name[MAX_NAME])
{
	const char *base = uwc_base_name(subject_of(question));
	const char *ending = question->topic == UWC_TOPIC_DEBUG ? ".debug"
			     : question->topic == UWC_TOPIC_DWP ? ".dwp"
								: "";

	if (question->topic == UWC_TOPIC_KALLSYMS)
		base = "kallsyms";
	else if (question->topic == UWC_TOPIC_KERNEL_IMAGE && strstr(base, "[kernel"))
		base = "vmlinux";
	snprintf(name, MAX_NAME, UWC_PACK_FILES "/%016" PRIx64 "-%.*s%s", hash, MAX_BASE_NAME, base,
		 ending);
	for (char *at = name + strlen(UWC_PACK_FILES "/"); *at; at++)
		if (!(*at >= '0' && *at <= '9') && !(*at >= 'a' && *at <= 'z') &&
		    !(*at >= 'A' && *at <= 'Z') && *at != '-' && !(*at == '.' && at[1]))
			*at = '_';
	pack_make_folder(UWC_PACK_FILES);
}

/* The cache lists only names that it has made, and files each under its first two digits. */
static void name_cache_entry(const char *entry, char name[MAX_NAME])
{
	pack_make_folder(UWC_PACK_CACHE);
	snprintf(name, MAX_NAME, UWC_PACK_CACHE "/%.2s", entry);
	pack_make_folder(name);
	snprintf(name, MAX_NAME, UWC_PACK_CACHE "/%.2s/%s", entry, entry);
}

static void copy_in(struct packer *packer, const struct uwc_host_question *question,
		    struct pack_source source, struct packed_file *file)
{
	struct pack_copy copy = pack_copy_file(source, UNFINISHED);
	const struct packed_file *same = uwc_map_find(&packer->contents, copy.hash, NULL, NULL);

	file->size = copy.size;
	if (same && same->size == copy.size) {
		memcpy(file->name, same->name, MAX_NAME);
		pack_remove(UNFINISHED);
		return;
	}
	if (question->topic == UWC_TOPIC_CACHE)
		name_cache_entry(question->path, file->name);
	else
		name_copy(question, copy.hash, file->name);
	pack_rename(UNFINISHED, file->name);
	must_allocate(uwc_map_add(&packer->contents, copy.hash, file));
	packer->totals.files[question->topic]++;
	packer->totals.bytes[question->topic] += copy.size;
}

static void warn_of_refusal(const char *name, const char *reason)
{
	struct uwc_text message = { 0 };

	uwc_text_printf(&message, "%s: %s, so it is not packed", name, reason);
	warn_of(must_string(&message));
	uwc_text_free(&message);
}

/* Returns the copy of the finding's file, or NULL if that may not be packed. */
static const struct packed_file *take_file(struct packer *packer,
					   const struct uwc_host_question *question,
					   const char *spelt, const struct uwc_finding *finding)
{
	struct original original = original_of(question->topic, spelt, finding);
	uint64_t key = uwc_hash(&original, sizeof(original));
	struct packed_file *file = uwc_map_find(&packer->copies, key, has_original, &original);

	if (!file) {
		struct pack_source source = { .name = subject_of(question),
					      .elf = finding->elf,
					      .fd = finding->fd ? *finding->fd : -1 };
		const char *objection = vet_file(question->topic, finding);

		file = allocate(1, sizeof(*file));
		file->original = original;
		must_allocate(uwc_map_add(&packer->copies, key, file));
		if (objection)
			warn_of_refusal(source.name, objection);
		else
			copy_in(packer, question, source, file);
	}
	return *file->name ? file : NULL;
}

struct wanted_answer {
	const char *question;
	const struct packed_file *file; /* NULL if any answer will do */
};

static bool is_wanted(const void *value, const void *sought)
{
	const struct packed_answer *answer = value;
	const struct wanted_answer *wanted = sought;

	return !strcmp(answer->question, wanted->question) &&
	       (!wanted->file || (answer->file && !strcmp(answer->file->name, wanted->file->name)));
}

static struct packed_answer *find_answer(const struct packer *packer, const char *question,
					 const struct packed_file *file)
{
	return uwc_map_find(&packer->answers, uwc_hash(question, strlen(question)), is_wanted,
			    &(struct wanted_answer){ question, file });
}

static struct packed_answer *add_answer(struct packer *packer, const char *question)
{
	struct packed_answer *answer = allocate(1, sizeof(*answer) + strlen(question) + 1);

	memcpy(answer->question, question, strlen(question) + 1);
	must_allocate(uwc_map_add(&packer->answers, uwc_hash(question, strlen(question)), answer));
	return answer;
}

static void set_text(struct packed_answer *answer, const char *text)
{
	free(answer->text);
	answer->text = text ? strdup(text) : NULL;
	must_allocate(!text || answer->text);
}

static void note_file(struct packer *packer, const struct uwc_host_question *question,
		      const char *spelt, const struct uwc_finding *finding)
{
	struct packed_answer *known = find_answer(packer, spelt, NULL);
	/* Files of split DWARF are told apart by their contents, so one path may have several. */
	bool may_have_several =
		question->topic == UWC_TOPIC_DWO || question->topic == UWC_TOPIC_DWP;

	if (known && known->file && !may_have_several)
		return;

	const struct packed_file *file = take_file(packer, question, spelt, finding);

	if (!file || find_answer(packer, spelt, file))
		return;
	if (!known || known->file)
		known = add_answer(packer, spelt);
	set_text(known, finding->text);
	known->file = file;
	known->number = (int64_t)file->size;
}

/* The first answer stands, but a file takes the place of a miss. */
void packer_note(void *context, const struct uwc_host_question *question,
		 const struct uwc_finding *finding)
{
	struct packer *packer = context;
	char spelt[UWC_MAX_QUESTION];

	uwc_spell_question(question, spelt);
	pthread_mutex_lock(&packer->lock);
	if (finding->elf || finding->fd) {
		note_file(packer, question, spelt, finding);
	} else if (!find_answer(packer, spelt, NULL)) {
		struct packed_answer *answer = add_answer(packer, spelt);

		answer->number = finding->number;
		set_text(answer, finding->text);
	}
	pthread_mutex_unlock(&packer->lock);
}

void packer_note_recording(struct packer *packer, const char *name, uint64_t size)
{
	struct uwc_host_question question = { .topic = UWC_TOPIC_RECORDING };
	struct packed_file *file = allocate(1, sizeof(*file));
	char spelt[UWC_MAX_QUESTION];

	snprintf(file->name, MAX_NAME, "%s", name);
	pthread_mutex_lock(&packer->lock);
	question.numbers[0] = packer->totals.files[UWC_TOPIC_RECORDING]++;
	packer->totals.bytes[UWC_TOPIC_RECORDING] += size;
	uwc_spell_question(&question, spelt);
	must_allocate(uwc_map_add(&packer->copies, uwc_hash(name, strlen(name)), file));

	struct packed_answer *answer = add_answer(packer, spelt);

	answer->file = file;
	answer->number = (int64_t)size;
	pthread_mutex_unlock(&packer->lock);
}

/* The manifest is plain ASCII, so that no tool has a reason to convert it. */
static void write_field(struct uwc_text *text, const char *field)
{
	for (const unsigned char *at = (const unsigned char *)field; *at; at++) {
		if (*at < ' ' || *at > '~' || *at == '\\')
			uwc_text_printf(text, "\\x%02x", *at);
		else
			uwc_text_char(text, (char)*at);
	}
}

static const char *file_of(const struct packed_answer *answer)
{
	return answer->file ? answer->file->name : "";
}

static int compare_answers(const void *left, const void *right)
{
	const struct packed_answer *first = *(struct packed_answer *const *)left;
	const struct packed_answer *second = *(struct packed_answer *const *)right;
	int order = strcmp(first->question, second->question);

	return order ? order : strcmp(file_of(first), file_of(second));
}

static void write_answers(const struct uwc_map *answers, struct uwc_text *text)
{
	const struct packed_answer **sorted = allocate(answers->count + 1, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < answers->capacity; i++)
		if (answers->slots[i].value)
			sorted[count++] = answers->slots[i].value;
	qsort(sorted, count, sizeof(void *), compare_answers);
	for (size_t i = 0; i < count; i++) {
		write_field(text, sorted[i]->question);
		uwc_text_printf(text, "\t%s\t%" PRId64 "\t", file_of(sorted[i]), sorted[i]->number);
		write_field(text, sorted[i]->text ? sorted[i]->text : "");
		uwc_text_char(text, '\n');
	}
	free(sorted);
}

static void free_answer(void *answer)
{
	free(((struct packed_answer *)answer)->text);
	free(answer);
}

void packer_finish(struct packer *packer)
{
	struct uwc_text text = { 0 };

	uwc_text_printf(&text, UWC_PACK_HEADING "%d\n", UWC_PACK_VERSION);
	write_answers(&packer->answers, &text);
	uwc_text_string(&text, UWC_PACK_LAST_LINE "\n");
	must_allocate(!text.out_of_memory);
	pack_write_file(UNFINISHED, text.bytes, text.size);
	pack_rename(UNFINISHED, UWC_PACK_MANIFEST);
	uwc_text_free(&text);
	uwc_map_clear(&packer->answers, free_answer);
	uwc_map_clear(&packer->contents, NULL);
	uwc_map_clear(&packer->copies, free);
}
