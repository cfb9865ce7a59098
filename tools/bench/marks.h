/*
 * How the loop, inside a guest, tells the lab's cache model what to count.
 *
 * The model sees every memory access, so a store to one of these addresses is a message to it.
 */
#pragma once

#define MARK_PAGE 0x5a5a0000ul

enum mark {
	MARK_WARM_UP = 0x040, /* start to fill an empty cache */
	MARK_START = 0x080, /* start to count */
	MARK_CALL = 0x0c0, /* the next call begins */
	MARK_STOP = 0x100, /* write the counts */
};
