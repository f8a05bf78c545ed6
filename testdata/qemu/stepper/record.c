// SPDX-License-Identifier: MIT
// Writes a guest's samples as perf would have, and their true chains.
#include "record.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "testdata/stepper/buildid.h"
#include "testdata/stepper/truthfile.h"
#include "testdata/stepper/util.h"

#define PID 100
#define PAGE 4096ULL
#define TICK 1000
#define PERF_REG_VG 46
/* What lies above a thread's first sp is of no use, but a real dump holds some of it. */
#define ABOVE_TOP 32

void record_open(struct recording *recording, const struct record_options *options,
		 const struct guest *guest, const char *program)
{
	const struct guest_cpu *kernel = options->compat ? &guest_aarch64 : guest->cpu;
	uint64_t vg_mask = options->vg ? 1ULL << PERF_REG_VG : 0;
	struct perf_setup setup = { .arch = kernel->name,
				    .osrelease = "6.1.0",
				    .event = "cpu-clock:u",
				    .period = TICK,
				    .regs_mask = kernel->regs_mask | vg_mask,
				    .regs_abi = guest->cpu->word / 4,
				    .dump_size = options->dump_size,
				    .trim_dumps = true };
	char *data = format("%s.none.data", options->prefix);
	char *truth = format("%s.truth", options->prefix);
	const char *slash = strrchr(program, '/');

	*recording = (struct recording){ .options = *options,
					 .perf = perf_open(data, &setup),
					 .truth = truth_open(truth),
					 .time = 1000000000 };
	perf_exec(recording->perf, ++recording->time, PID, slash ? slash + 1 : program);
	elf_version(EV_CURRENT);
	free(data);
	free(truth);
}

static bool is_mapped(const struct recording *recording, uint64_t addr)
{
	for (size_t i = 0; i < recording->code_count; i++)
		if (addr >= recording->code[i].start && addr < recording->code[i].end)
			return true;
	return false;
}

static void add_code(struct recording *recording, uint64_t start, uint64_t end, uint64_t file_off,
		     const char *path)
{
	struct perf_mapping mapping = { .start = start & -PAGE,
					.end = (end + PAGE - 1) & -PAGE,
					.file_off = file_off & -PAGE,
					.prot = PROT_READ | PROT_EXEC,
					.path = path };
	struct build_id id = path[0] == '/' ? build_id_of_file(path) : (struct build_id){ 0 };
	size_t cut = strlen(recording->options.sysroot);

	if (recording->code_count == CODE_RANGES_MAX)
		die("too many mappings");
	if (strncmp(path, recording->options.sysroot, cut) == 0)
		mapping.path += cut;
	recording->code[recording->code_count].start = mapping.start;
	recording->code[recording->code_count++].end = mapping.end;
	perf_mmap(recording->perf, ++recording->time, PID, &mapping);
	truth_mapping(recording->truth, &mapping);
	if (id.size)
		perf_build_id(recording->perf, mapping.path, id.bytes, id.size);
}

/* qemu maps no guest file executable, so the program headers have to say what is code. */
static void add_file(struct recording *recording, const struct guest *guest, const char *path,
		     uint64_t start)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
	GElf_Ehdr header;
	GElf_Phdr segment;
	bool is_guests =
		elf && gelf_getehdr(elf, &header) && header.e_machine == guest->cpu->elf_machine;
	bool first = true;

	for (int i = 0; is_guests && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		if (first)
			start -= segment.p_vaddr & -PAGE;
		first = false;
		if (segment.p_flags & PF_X && !is_mapped(recording, start + segment.p_vaddr))
			add_code(recording, start + segment.p_vaddr,
				 start + segment.p_vaddr + segment.p_memsz, segment.p_offset, path);
	}
	elf_end(elf);
	if (fd >= 0)
		close(fd);
}

static void add_files(struct recording *recording, const struct guest *guest)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[PATH_MAX];
	char previous[PATH_MAX] = "";

	while (maps && fgets(line, sizeof(line), maps)) {
		const char *path = strchr(line, '/');

		line[strcspn(line, "\n")] = 0;
		if (!path || strcmp(path, previous) == 0)
			continue;
		snprintf(previous, sizeof(previous), "%s", path);
		add_file(recording, guest, path, strtoull(line, NULL, 16) - guest->base);
	}
	if (maps)
		fclose(maps);
}

/* Code in no file is qemu's signal trampoline, which gets the name of the kernel's. */
static void map_code(struct recording *recording, const struct guest *guest, uint64_t addr)
{
	if (!is_mapped(recording, addr))
		add_files(recording, guest);
	if (!is_mapped(recording, addr))
		add_code(recording, addr, addr + 1, 0,
			 guest->cpu->word == 8 ? "[vdso]" : "[sigpage]");
}

static const char *mode_name(const struct guest *guest)
{
	if (guest->cpu != &guest_arm)
		return guest->cpu == &guest_aarch64 ? "a64" : guest->cpu->name;
	return guest->thumb ? "thumb" : "arm";
}

void record_sample(struct recording *recording, const struct follower *follower)
{
	const struct guest *guest = &follower->guest;
	uint64_t size = (follower->stack_top + ABOVE_TOP - guest->sp) & ~7ULL;
	uint64_t chain[DEPTH_MAX + 1];
	uint64_t regs[PERF_REG_VG + 1] = { [PERF_REG_VG] = recording->options.vg };
	struct perf_sample sample = { .pid = PID,
				      .tid = follower->tid,
				      .ip = guest->pc,
				      .regs = regs,
				      .stack = guest_memory(guest, guest->sp),
				      .stack_size = MIN(size, recording->options.dump_size) };

	memcpy(regs, guest->regs, sizeof(guest->regs));
	chain[0] = guest->pc;
	for (size_t i = 0; i < follower->depth; i++)
		chain[follower->depth - i] = follower->links[i].addr;
	for (size_t i = 0; i <= follower->depth; i++)
		map_code(recording, guest, chain[i]);
	sample.time = recording->time = (recording->time / TICK + 1) * TICK;
	perf_sample(recording->perf, &sample);
	truth_sample(recording->truth, sample.time, chain, follower->depth + 1, mode_name(guest));
}

uint32_t record_thread(struct recording *recording)
{
	uint32_t tid = PID + recording->thread_count++;

	if (tid != PID)
		perf_thread(recording->perf, ++recording->time, PID, tid);
	return tid;
}

void record_close(struct recording *recording)
{
	perf_close(recording->perf);
	truth_close(recording->truth);
}
