/* SPDX-License-Identifier: MIT */
/*
 * decode ARCH FILE: decodes for the Python tests. Each line of input is "file_off vaddr mode", and
 * each line of output a JSON object, or null for an invalid instruction.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "unwcore.h"

#define FILE_BYTES_MAX (64 << 20)

static void print_insn(const struct uwc_insn *insn)
{
	printf("{\"length\":%d,\"flow\":%d,\"flags\":%d,\"condition\":%d,\"target\":%" PRIu64
	       ",\"target_state\":%d,\"clobbers\":%" PRIu64 ",\"ops\":[",
	       insn->length, insn->flow, insn->flags, insn->condition, insn->target,
	       insn->target_state, insn->clobbers);
	for (const struct uwc_op *op = insn->ops; op < insn->ops + insn->op_count; op++)
		printf("%s[%d,%d,%d,%d,%d,%d,%d,%" PRId64 "]", op == insn->ops ? "" : ",", op->kind,
		       op->flags, op->reg, op->base, op->index, op->width, op->scale, op->imm);
	printf("]");
}

static void decode_all(const struct uwc_arch *arch, const uint8_t *bytes, size_t size)
{
	uint64_t next_vaddr = 0;
	uint16_t state = 0;
	char line[80];

	while (fgets(line, sizeof(line), stdin)) {
		char *rest;
		uint64_t file_off = strtoull(line, &rest, 10) % size;
		uint64_t vaddr = strtoull(rest, &rest, 10);
		uint16_t mode = strtoul(rest, NULL, 10);
		struct uwc_bytes code = { bytes, size, vaddr - file_off };
		struct uwc_insn insn;

		if (vaddr != next_vaddr || (state & arch->mode_mask) != mode)
			state = mode;
		if (!arch->decode((struct uwc_bytes){ bytes + file_off, size - file_off, vaddr },
				  state, &insn)) {
			puts("null");
			continue;
		}
		state = insn.next_state;
		next_vaddr = vaddr + insn.length;
		print_insn(&insn);
		printf(",\"guess\":%d", arch->guess_mode ? arch->guess_mode(code, vaddr) : 0);
		code.size = file_off + insn.length;
		printf(",\"ends_call\":%d}\n", arch->decode_call_before(code, mode, 0, &insn));
	}
}

int main(int argc, char **argv)
{
	static uint8_t bytes[FILE_BYTES_MAX];
	FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
	size_t size = file ? fread(bytes, 1, sizeof(bytes), file) : 0;

	if (file)
		fclose(file);
	if (!size)
		return EXIT_FAILURE;
	for (uint32_t id = UNWCORE_ARCH_X86_64; uwc_arch_by_id(id); id++) {
		if (strcmp(argv[1], unwcore_arch_name(id)) == 0) {
			decode_all(uwc_arch_by_id(id), bytes, size);
			return EXIT_SUCCESS;
		}
	}
	return EXIT_FAILURE;
}
