/* SPDX-License-Identifier: MIT */
/* zlib and zstd, through whichever libraries the build has. */
#include "elf/decompress.h"

#define ZLIB_CONST
#include <zlib.h>
#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

#include "base/array.h"

#define COMPRESSION_ZSTD 2	  /* ELFCOMPRESS_ZSTD, which older headers lack */
#define BYTES_PER_CHECK (1 << 20) /* of the job */
/* To decompress in one call is faster, but cannot be interrupted. This much takes about 10 ms. */
#define MAX_BYTES_IN_ONE_CALL (4 << 20)

static int inflate_in_steps(const void *stored, size_t stored_size, void *data, size_t size)
{
	z_stream stream = { .next_in = stored, .next_out = data };
	int result = inflateInit(&stream);

	while (result == Z_OK) {
		stream.avail_in = UWC_MIN(stored_size - stream.total_in, BYTES_PER_CHECK);
		stream.avail_out = UWC_MIN(size - stream.total_out, BYTES_PER_CHECK);
		result = stream.total_in && uwc_must_stop() ? Z_MEM_ERROR
							    : inflate(&stream, Z_NO_FLUSH);
	}
	inflateEnd(&stream);
	if (result == Z_MEM_ERROR)
		return UNWCORE_E_NO_MEMORY;
	return result == Z_STREAM_END && stream.total_out == size ? 0 : UNWCORE_E_DAMAGED;
}

/* With zlib in its place, a replay that reads glibc's debug file takes 1.17 times the CPU. */
#ifdef HAVE_LIBDEFLATE
static int inflate_at_once(const void *stored, size_t stored_size, void *data, size_t size)
{
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();

	if (!state)
		return UNWCORE_E_NO_MEMORY;

	enum libdeflate_result result =
		libdeflate_zlib_decompress(state, stored, stored_size, data, size, NULL);

	libdeflate_free_decompressor(state);
	return result == LIBDEFLATE_SUCCESS ? 0 : UNWCORE_E_DAMAGED;
}
#endif

#ifdef HAVE_ZSTD
static int unzstd_at_once(ZSTD_DCtx *state, ZSTD_inBuffer in, void *data, size_t size)
{
	return ZSTD_decompressDCtx(state, data, size, in.src, in.size) == size ? 0
									       : UNWCORE_E_DAMAGED;
}

static int unzstd_in_steps(ZSTD_DCtx *state, ZSTD_inBuffer in, void *data, size_t size)
{
	ZSTD_outBuffer out = { data, 0, 0 };
	size_t wanted = 1; /* 0 between frames */

	/* Unlike the single call, a stream refuses large windows by default. */
	ZSTD_DCtx_setParameter(state, ZSTD_d_windowLogMax,
			       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
	while (wanted || in.pos < in.size) {
		size_t progress = in.pos + out.pos;

		out.size = UWC_MIN(size, out.pos + BYTES_PER_CHECK);
		wanted = ZSTD_decompressStream(state, &out, &in);
		if (uwc_must_stop() || ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation)
			return UNWCORE_E_NO_MEMORY;
		if (ZSTD_isError(wanted) || in.pos + out.pos == progress)
			return UNWCORE_E_DAMAGED;
	}
	return out.pos == size ? 0 : UNWCORE_E_DAMAGED;
}

static int decompress_zstd(ZSTD_inBuffer in, void *data, size_t size, bool in_steps)
{
	ZSTD_DCtx *state = ZSTD_createDCtx();

	if (!state)
		return UNWCORE_E_NO_MEMORY;

	int error = (in_steps ? unzstd_in_steps : unzstd_at_once)(state, in, data, size);

	ZSTD_freeDCtx(state);
	return error;
}
#endif

int uwc_decompress(uint32_t compression, const void *stored, size_t stored_size, void *data,
		   size_t size)
{
	__attribute__((unused)) bool in_steps = size > MAX_BYTES_IN_ONE_CALL && uwc_current_job();

#ifdef HAVE_LIBDEFLATE
	if (compression == ELFCOMPRESS_ZLIB && !in_steps)
		return inflate_at_once(stored, stored_size, data, size);
#endif
	if (compression == ELFCOMPRESS_ZLIB)
		return inflate_in_steps(stored, stored_size, data, size);
#ifdef HAVE_ZSTD
	if (compression == COMPRESSION_ZSTD)
		return decompress_zstd((ZSTD_inBuffer){ stored, stored_size, 0 }, data, size,
				       in_steps);
#endif
	return UNWCORE_E_UNSUPPORTED;
}
