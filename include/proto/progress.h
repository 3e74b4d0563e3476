/* How much of a message has arrived. */
#pragma once

#include "proto/wire.h"

/*
 * A message's progress is one word, so that a packet is counted with one atomic add. Every packet
 * adds 1 and its POSN; the last one also adds the number of packets, its opcode and the CSN.
 */
#define MRC_PROGRESS_COUNT_MASK 0x1ffff
#define MRC_PROGRESS_TOTAL_SHIFT 17
#define MRC_PROGRESS_OPCODE_SHIFT 34 /* without its transport bits */
#define MRC_PROGRESS_CSN_SHIFT 39
#define MRC_PROGRESS_POSN_SUM_SHIFT 55 /* on top, where it can wrap */

MRC_INLINE uint64_t mrc_progress_of_packet(uint32_t posn)
{
	return 1 | (uint64_t)posn << MRC_PROGRESS_POSN_SUM_SHIFT;
}

MRC_INLINE uint64_t mrc_progress_of_end(uint32_t posn, uint8_t opcode, uint16_t csn)
{
	return (uint64_t)(posn + 1) << MRC_PROGRESS_TOTAL_SHIFT |
	       (uint64_t)(opcode & ~MRC_TRANSPORT_MASK) << MRC_PROGRESS_OPCODE_SHIFT |
	       (uint64_t)csn << MRC_PROGRESS_CSN_SHIFT;
}

/* Zero until the last packet has come. */
MRC_INLINE uint64_t mrc_progress_total(uint64_t progress)
{
	return progress >> MRC_PROGRESS_TOTAL_SHIFT & MRC_PROGRESS_COUNT_MASK;
}

MRC_INLINE bool mrc_progress_is_whole(uint64_t progress)
{
	uint64_t total = mrc_progress_total(progress);

	return total && (progress & MRC_PROGRESS_COUNT_MASK) >= total;
}

/* Catches most messages in which a stray or repeated POSN made up for a missing one. */
MRC_INLINE bool mrc_progress_adds_up(uint64_t progress)
{
	uint64_t total = mrc_progress_total(progress);

	return !((progress ^ total * (total - 1) / 2 << MRC_PROGRESS_POSN_SUM_SHIFT) >>
		 MRC_PROGRESS_POSN_SUM_SHIFT);
}

MRC_INLINE uint8_t mrc_progress_opcode(uint64_t progress)
{
	return (uint8_t)(MRC_TRANSPORT |
			 (progress >> MRC_PROGRESS_OPCODE_SHIFT & ~(uint64_t)MRC_TRANSPORT_MASK));
}

MRC_INLINE uint16_t mrc_progress_csn(uint64_t progress)
{
	return (uint16_t)(progress >> MRC_PROGRESS_CSN_SHIFT);
}
