// SPDX-License-Identifier: MIT
// The kinds of sampling hardware that a recording can imitate.
#include "cases.h"

#include <stdlib.h>
#include <string.h>

#include "util.h"

#define DEFAULT_MAX_DELAY 12
#define DELAY_MAX 10000

#define SKYLAKE "GenuineIntel,6,85,4"
#define SAPPHIRE_RAPIDS "GenuineIntel,6,143,8"
#define ZEN3 "AuthenticAMD,25,1,1"

static const struct machine machines[] = {
	{ "none", "no skew", SKYLAKE, "5.10.0", .regs = AT_EVENT },
	{ "after", "adaptive PEBS since Linux 6.15: registers one instruction late",
	  SAPPHIRE_RAPIDS, "6.16.0", .regs = AT_RECORD, .flags = FLAGS_ONLY_EXACT },
	{ "branch", "the same with a branch stack", SAPPHIRE_RAPIDS, "6.16.0", .regs = AT_RECORD,
	  .flags = FLAGS_ONLY_EXACT, .branch_stack = true },
	{ "intr", "fixed-format PEBS with --intr-regs: registers one instruction late", SKYLAKE,
	  "5.10.0", .regs = AT_RECORD, .flags = FLAGS_WITH_EXACT, .regs_intr = true },
	{ "late", "fixed-format PEBS: the registers of the interrupt", SKYLAKE, "5.10.0",
	  .regs = AT_INTERRUPT, .flags = FLAGS_WITH_EXACT },
	{ "mostly", "the same, but 95% of the interrupts are one instruction late", SKYLAKE,
	  "5.10.0", .regs = AT_INTERRUPT, .flags = FLAGS_WITH_EXACT, .one_late_percent = 95 },
	{ "skid", "as late, with the interrupt's ip in a kernel-made callchain", SKYLAKE, "5.10.0",
	  .regs = AT_INTERRUPT, .flags = FLAGS_WITH_EXACT, .skid_ip = true },
	{ "ibs", "AMD IBS: the registers of the interrupt", ZEN3, "6.1.0", .regs = AT_INTERRUPT,
	  .flags = FLAGS_WITH_EXACT },
};

bool case_parse(const char *name, struct sampling_case *result)
{
	size_t letters = strcspn(name, "0123456789");
	char *end;
	unsigned long delay = strtoul(name + letters, &end, 10);

	if (!name[letters])
		delay = DEFAULT_MAX_DELAY;
	if (*end || !delay || delay > DELAY_MAX)
		return false;
	for (size_t i = 0; i < COUNT(machines); i++) {
		const struct machine *machine = &machines[i];

		if (strlen(machine->name) == letters && !strncmp(machine->name, name, letters)) {
			*result = (struct sampling_case){ name, machine,
							  machine->regs == AT_EVENT ? 0 : delay };
			return true;
		}
	}
	return false;
}

unsigned case_delay(const struct sampling_case *sampling, uint64_t draw)
{
	unsigned one_late_percent = sampling->machine->one_late_percent;

	if (sampling->max_delay < 2)
		return sampling->max_delay;
	if (!one_late_percent)
		return 1 + draw % sampling->max_delay;
	return draw % 100 < one_late_percent ? 1 : 2 + draw / 100 % (sampling->max_delay - 1);
}

void case_list(FILE *file)
{
	for (size_t i = 0; i < COUNT(machines); i++)
		fprintf(file, "  %-8s%s\n", machines[i].name, machines[i].summary);
	fprintf(file,
		"The interrupt, which copies the stack, comes 1 to %d instructions after the ip.\n"
		"A number after the name, as in late40, changes that limit.\n",
		DEFAULT_MAX_DELAY);
}
