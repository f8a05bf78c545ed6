/* SPDX-License-Identifier: MIT */
/* The cache of modules' bytes gives those of the file, wherever a segment claims to be. */
#include "code/code.h"
#include "tests/support/frames.h"

#define FILE_BYTES 65536
#define READ_BYTES 1500

static void write_file(uint8_t *bytes, uint64_t vaddr)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_machine = htole16(EM_X86_64),
		.e_phoff = htole64(sizeof(header)),
		.e_phentsize = htole16(sizeof(Elf64_Phdr)),
		.e_phnum = htole16(1),
	};
	const Elf64_Phdr segment = { .p_type = htole32(PT_LOAD),
				     .p_flags = htole32(PF_R | PF_X),
				     .p_vaddr = htole64(vaddr),
				     .p_filesz = htole64(FILE_BYTES) };
	uint64_t seed = 1;

	for (size_t i = 0; i < FILE_BYTES; i++)
		bytes[i] = (uint8_t)check_random(&seed);
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), &segment, sizeof(segment));
}

static void read_segment_at(uint64_t vaddr)
{
	static uint8_t bytes[FILE_BYTES];
	struct unwcore_file file = { .size = sizeof(file),
				     .kind = UNWCORE_FILE_BYTES,
				     .bytes = bytes,
				     .byte_count = sizeof(bytes) };
	struct uwc_code *code = uwc_code_new(NULL, 0);
	unwcore_store *store;
	uint64_t seed = 2;

	write_file(bytes, vaddr);
	REQUIRE(code && unwcore_store_new(NULL, &store) == 0);

	unwcore_module *module = get_module(store, "segment", NULL);

	REQUIRE(unwcore_module_supply(module, UNWCORE_ROLE_BINARY, &file) == 0);
	for (size_t round = 0; round < 1000; round++) {
		size_t offset = check_random(&seed) % (FILE_BYTES - READ_BYTES);
		uint8_t copy[READ_BYTES];

		REQUIRE(uwc_code_read(code, module, vaddr + offset, copy, READ_BYTES) ==
			READ_BYTES);
		REQUIRE(memcmp(copy, bytes + offset, READ_BYTES) == 0);
	}
	uwc_code_free(code);
	unwcore_store_free(store);
}

static void a_segment_may_start_within_a_block(void)
{
	read_segment_at(0x10123);
}

static void a_segment_may_wrap_around(void)
{
	read_segment_at((uint64_t)-5000);
}

int main(void)
{
	RUN(a_segment_may_start_within_a_block);
	RUN(a_segment_may_wrap_around);
	return check_done();
}
