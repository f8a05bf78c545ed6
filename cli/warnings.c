/* SPDX-License-Identifier: MIT */
/* Keeps the distinct warnings. */
#include "cli/warnings.h"

#include <pthread.h>
#include <stdlib.h>

#include "cli/errors.h"
#include "replay/escape.h"
#include "replay/interner.h"

#define MAX_WARNINGS 20

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct uwc_interner seen, forgotten;
static bool is_deferring;

void warn_of(const char *message)
{
	pthread_mutex_lock(&lock);
	size_t known = seen.strings.count;

	if (uwc_intern(&seen, message, strlen(message)) == known && !is_deferring)
		complain("%s", message);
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
	size_t count = 0, reported = forgotten.strings.count;
	struct uwc_interned **messages = seen.strings.items;

	if (seen.strings.count)
		qsort(messages, seen.strings.count, sizeof(struct uwc_interned *),
		      compare_messages);
	for (size_t i = 0; i < seen.strings.count; i++) {
		if (uwc_intern(&forgotten, messages[i]->bytes, messages[i]->size) < reported ||
		    count++ >= MAX_WARNINGS)
			continue;
		uwc_text_string(text, "  ");
		uwc_text_escaped(text, messages[i]->bytes);
		uwc_text_char(text, '\n');
	}
	if (count > MAX_WARNINGS)
		uwc_text_printf(text, "  and %zu more warnings, which --verbose shows\n",
				count - MAX_WARNINGS);
	must_allocate(!forgotten.out_of_memory);
	uwc_interner_free(&seen);
	uwc_interner_free(&forgotten);
	is_deferring = false;
}
