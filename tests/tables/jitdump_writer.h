/* SPDX-License-Identifier: MIT */
/* Writes an x86_64 jitdump into `dump`, byte by byte. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CIE_BYTES 24
#define FDE_BYTES 20

static struct {
	uint8_t bytes[65536];
	size_t size;
	size_t record; /* where the latest one starts */
	bool big_endian;
} dump;

static inline void put(uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		dump.bytes[dump.size++] = value >> 8 * (dump.big_endian ? size - 1 - i : i);
}

static inline void put_bytes(const void *bytes, size_t size)
{
	memcpy(dump.bytes + dump.size, bytes, size);
	dump.size += size;
}

static inline void begin_dump(bool big_endian, uint64_t flags)
{
	dump.size = 0;
	dump.big_endian = big_endian;
	put(0x4a695444, 4);
	put(1, 4);
	put(40, 4);
	put(EM_X86_64, 4);
	put(0, 8);
	put(0, 8);
	put(flags, 8);
}

static inline void begin_record(uint32_t kind, uint64_t time)
{
	dump.record = dump.size;
	put(kind, 4);
	put(0, 4);
	put(time, 8);
}

static inline void end_record(void)
{
	size_t end = dump.size;

	dump.size = dump.record + 4;
	put(end - dump.record, 4);
	dump.size = end;
}

static inline void put_load(uint64_t time, uint64_t addr, uint64_t size, const char *name)
{
	begin_record(0, time);
	put(0, 8);
	put(addr, 8);
	put(addr, 8);
	put(size, 8);
	put((uint8_t)name[0], 8); /* the code index */
	put_bytes(name, strlen(name) + 1);
	while (size--)
		put(0x90, 1);
	end_record();
}

static inline void put_move(uint64_t time, uint64_t from, uint64_t to, uint64_t size, char index)
{
	begin_record(1, time);
	put(0, 8);
	put(to, 8);
	put(from, 8);
	put(to, 8);
	put(size, 8);
	put(index, 8);
	end_record();
}

static inline void put_biased_lines(uint64_t addr, uint64_t bias)
{
	begin_record(2, 0);
	put(addr, 8);
	put(2, 8);
	for (unsigned i = 0; i < 2; i++) {
		put(addr + bias + 4 * i, 8);
		put(10 + i, 4);
		put(0, 4);
		put_bytes(i ? "\xff" : "a.js", i ? 2 : 5);
	}
	end_record();
}

static inline void put_lines(uint64_t addr)
{
	put_biased_lines(addr, 0);
}

static inline void put_cie(void)
{
	static const uint8_t cie[CIE_BYTES] = { 20,   0,    0,	 0, 0,	  0,	0,  0,
						1,    'z',  'R', 0, 1,	  0x78, 16, 1,
						0x1b, 0x0c, 7,	 8, 0x90, 1,	0,  0 };

	put_bytes(cie, sizeof(cie));
}

/* For 12 bytes of code, `distance` before the CIE, whose first instruction moves the CFA. */
static inline void put_fde(unsigned index, int32_t distance, uint8_t cfa_offset)
{
	int32_t offset = CIE_BYTES + FDE_BYTES * index;

	put(FDE_BYTES - 4, 4);
	put(offset + 4, 4);
	put(-(distance + offset + 8), 4);
	put(12, 4);
	put_bytes("\x00\x44\x0e", 3);
	put(cfa_offset, 1);
}

static inline void put_unwind(int32_t distance)
{
	begin_record(4, 0);
	put(CIE_BYTES + FDE_BYTES + 4 + 8, 8);
	put(8, 8);
	put(0, 8);
	put_cie();
	put_fde(0, distance, 32);
	put(0, 4);
	put(0, 8); /* in place of the header */
	end_record();
}
