/* SPDX-License-Identifier: MIT */
/* Parses "PMU/EVENT[:MODIFIERS][,TERMS]/[MODIFIERS]". */
#include "replay/profile/event_name.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

/* As the kernel names them. Other PMUs have events of the same names, as in "arm_dsu_0/cycles/". */
static const char *const core_pmus[] = {
	"cpu", "cpu_core", "cpu_atom", "cpu_lowpower", "armv[789]_*", "apple_*_pmu",
};

static bool is_core_pmu(const char *pmu)
{
	for (size_t i = 0; i < UWC_COUNT(core_pmus); i++)
		if (!fnmatch(core_pmus[i], pmu, 0))
			return true;
	return false;
}

/* Copies the text up to one of `stops` or its end, and moves there. False if it does not fit. */
static bool take_until(const char **text, const char *stops, char *part)
{
	size_t size = strcspn(*text, stops);

	if (size >= UWC_EVENT_PART_BYTES)
		return false;
	memcpy(part, *text, size);
	part[size] = '\0';
	*text += size;
	return true;
}

/* The same for a part that is there only if `mark` comes first. */
static bool take_marked(const char **text, char mark, const char *stops, char *part)
{
	*part = '\0';
	if (**text != mark)
		return true;
	++*text;
	return take_until(text, stops, part);
}

static bool is_raw(const char *event)
{
	return strchr(event, '=') ||
	       (event[0] == 'r' && !event[1 + strspn(event + 1, "0123456789abcdefABCDEFx")]);
}

bool uwc_parse_core_event_name(const char *name, struct uwc_core_event_name *parsed)
{
	char inner[UWC_EVENT_PART_BYTES], terms[UWC_EVENT_PART_BYTES], outer[UWC_EVENT_PART_BYTES];

	if (!take_until(&name, "/", parsed->pmu) || !*name || !is_core_pmu(parsed->pmu) ||
	    !take_marked(&name, '/', ":,/", parsed->event) || !*parsed->event ||
	    !take_marked(&name, ':', ",/", inner) || !take_marked(&name, ',', "/", terms) ||
	    !take_marked(&name, '/', "", outer))
		return false;

	const char *modifiers = outer + (*outer == ':');

	if (*terms)
		snprintf(parsed->without_pmu, sizeof(parsed->without_pmu), "%s/%s/%s%s",
			 parsed->event, terms, inner, modifiers);
	else
		snprintf(parsed->without_pmu, sizeof(parsed->without_pmu), "%s%s%s%s",
			 parsed->event, *inner || *modifiers ? ":" : "", inner, modifiers);
	parsed->is_raw = is_raw(parsed->event);
	return true;
}
