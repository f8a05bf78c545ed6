/* SPDX-License-Identifier: MIT */
/* zlib, zstd and xz, through whichever libraries the build has. */
#include "elf/decompress.h"

#include <stdlib.h>
#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#else
#include <zlib.h>
#endif
#ifdef HAVE_LZMA
#include <lzma.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#endif

#include "base/array.h"
#include "elf/section.h"

#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define MAX_MINIDEBUG_BYTES (256 << 20)
#define MAX_XZ_MEMORY (128 << 20)

/* With zlib in its place, a replay that reads glibc's debug file takes 1.17 times the CPU. */
#ifdef HAVE_LIBDEFLATE
static int decompress_zlib(const void *stored, size_t stored_size, void *data, size_t size)
{
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();

	if (!state)
		return UNWCORE_E_NO_MEMORY;

	enum libdeflate_result result =
		libdeflate_zlib_decompress(state, stored, stored_size, data, size, NULL);

	libdeflate_free_decompressor(state);
	return result == LIBDEFLATE_SUCCESS ? 0 : UNWCORE_E_DAMAGED;
}
#else
static int decompress_zlib(const void *stored, size_t stored_size, void *data, size_t size)
{
	uLongf produced = size;
	int result = uncompress(data, &produced, stored, stored_size);

	if (result == Z_MEM_ERROR)
		return UNWCORE_E_NO_MEMORY;
	return result == Z_OK && produced == size ? 0 : UNWCORE_E_DAMAGED;
}
#endif

#ifdef HAVE_ZSTD
static int decompress_zstd(const void *stored, size_t stored_size, void *data, size_t size)
{
	ZSTD_DCtx *state = ZSTD_createDCtx();

	if (!state)
		return UNWCORE_E_NO_MEMORY;

	size_t produced = ZSTD_decompressDCtx(state, data, size, stored, stored_size);

	ZSTD_freeDCtx(state);
	return produced == size ? 0 : UNWCORE_E_DAMAGED;
}
#endif

int uwc_decompress(uint32_t compression, const void *stored, size_t stored_size, void *data,
		   size_t size)
{
	if (compression == ELFCOMPRESS_ZLIB)
		return decompress_zlib(stored, stored_size, data, size);
#ifdef HAVE_ZSTD
	if (compression == COMPRESSION_ZSTD)
		return decompress_zstd(stored, stored_size, data, size);
#endif
	return UNWCORE_E_UNSUPPORTED;
}

#ifdef HAVE_LZMA
/* Leaves the output in *bytes, for the caller to free in any case. */
static int decompress_xz(lzma_stream *stream, const struct uwc_section *section, uint8_t **bytes)
{
	uint8_t input[16384];
	UWC_ARRAY(uint8_t) output = { 0 };
	lzma_ret result = lzma_stream_decoder(stream, MAX_XZ_MEMORY, 0);

	while (result == LZMA_OK) {
		if (stream->avail_in == 0) {
			stream->next_in = input;
			stream->avail_in = uwc_elf_read(
				section->file, section->file_off + stream->total_in, input,
				UWC_MIN(sizeof(input), section->stored_size - stream->total_in));
		}
		if (stream->total_out >= MAX_MINIDEBUG_BYTES)
			break;
		output.count = stream->total_out;
		if (!UWC_ARRAY_RESERVE(NULL, output, sizeof(input))) {
			result = LZMA_MEM_ERROR;
			break;
		}
		stream->next_out = output.items + output.count;
		stream->avail_out = output.capacity - output.count;
		result = lzma_code(stream, LZMA_RUN);
	}
	*bytes = output.items;
	stream->next_in = NULL;
	if (result == LZMA_MEM_ERROR)
		return UNWCORE_E_NO_MEMORY;
	return result == LZMA_STREAM_END && stream->total_out ? 0 : UNWCORE_E_DAMAGED;
}

int uwc_decompress_minidebug(const struct uwc_elf *file, struct uwc_elf **inner)
{
	struct uwc_section section;
	lzma_stream stream = LZMA_STREAM_INIT;
	uint8_t *bytes = NULL;

	if (!uwc_section_of(&section, NULL, file, uwc_elf_section(file, ".gnu_debugdata")))
		return UNWCORE_E_NOT_FOUND;

	int status = decompress_xz(&stream, &section, &bytes);
	size_t size = stream.total_out;
	uint8_t *fitted = status == 0 ? realloc(bytes, size) : NULL;

	lzma_end(&stream);
	if (fitted)
		return uwc_elf_from_heap(fitted, size, NULL, inner);
	free(bytes);
	return status ? status : UNWCORE_E_NO_MEMORY;
}
#else
int uwc_decompress_minidebug(const struct uwc_elf *file, struct uwc_elf **inner)
{
	(void)inner;
	return uwc_elf_section(file, ".gnu_debugdata") ? UNWCORE_E_UNSUPPORTED
						       : UNWCORE_E_NOT_FOUND;
}
#endif
