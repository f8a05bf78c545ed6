/* SPDX-License-Identifier: MIT */
/* Keeps the distinct warnings. */
#include "cli/warnings.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/interner.h"
#include "cli/errors.h"
#include "replay/escape.h"

#define MAX_WARNINGS 20
/* One binary may have a warning for each of thousands of .dwo files. */
#define MAX_PER_SUBJECT 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct uwc_interner seen, forgotten, subjects;
static bool is_deferring;

/* A message begins with the file that it is about, and a colon. */
static int subject_length(const char *message)
{
	const char *colon = strstr(message, ": ");

	return (int)(colon ? (size_t)(colon - message) : strlen(message));
}

/* Counts a message, and returns how many on its subject came before, up to MAX_PER_SUBJECT + 1. */
static unsigned count_subject(const char *message)
{
	size_t known = subjects.strings.count;
	unsigned before = 0;

	for (; before <= MAX_PER_SUBJECT; before++) {
		struct uwc_text key = { 0 };

		uwc_text_printf(&key, "%u %.*s", before, subject_length(message), message);
		uwc_intern(&subjects, must_string(&key), key.size);
		uwc_text_free(&key);
		must_allocate(!subjects.out_of_memory);
		if (subjects.strings.count > known)
			break;
	}
	return before;
}

static void say_now(const char *message)
{
	unsigned before = count_subject(message);

	if (before < MAX_PER_SUBJECT)
		complain("%s", message);
	else if (before == MAX_PER_SUBJECT)
		complain("%.*s: there are more warnings, which --verbose shows",
			 subject_length(message), message);
}

void warn_of(const char *message)
{
	pthread_mutex_lock(&lock);
	size_t known = seen.strings.count;

	if (uwc_intern(&seen, message, strlen(message)) == known && !is_deferring)
		say_now(message);
	must_allocate(!seen.out_of_memory);
	pthread_mutex_unlock(&lock);
}

void warnings_defer(void)
{
	is_deferring = true;
}

void warnings_forget(const char *path, const char *problem)
{
	struct uwc_text message = { 0 };

	uwc_text_printf(&message, "%s: %s", path, problem);
	uwc_intern(&forgotten, must_string(&message), message.size);
	uwc_text_free(&message);
}

static int compare_messages(const void *left, const void *right)
{
	return strcmp((*(struct uwc_interned *const *)left)->bytes,
		      (*(struct uwc_interned *const *)right)->bytes);
}

void warnings_take(struct uwc_text *text)
{
	size_t shown = 0, hidden = 0, reported = forgotten.strings.count;
	struct uwc_interned **messages = seen.strings.items;

	if (seen.strings.count)
		qsort(messages, seen.strings.count, sizeof(struct uwc_interned *),
		      compare_messages);
	for (size_t i = 0; i < seen.strings.count; i++) {
		if (uwc_intern(&forgotten, messages[i]->bytes, messages[i]->size) < reported)
			continue;
		if (shown == MAX_WARNINGS || count_subject(messages[i]->bytes) >= MAX_PER_SUBJECT) {
			hidden++;
			continue;
		}
		shown++;
		uwc_text_string(text, "  ");
		uwc_text_escaped(text, messages[i]->bytes);
		uwc_text_char(text, '\n');
	}
	if (hidden)
		uwc_text_printf(text, "  and %zu more warnings, which --verbose shows\n", hidden);
	must_allocate(!forgotten.out_of_memory);
	uwc_interner_free(&seen);
	uwc_interner_free(&forgotten);
	uwc_interner_free(&subjects);
	is_deferring = false;
}
