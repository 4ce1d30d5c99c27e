/* A context's sequence window, as a ring of bits: RFC 2203, 5.3.3.1. */
#include "rpc/gss/window.h"

static uint64_t *word_of(struct rpcsec_window *window, uint32_t number)
{
	return &window->seen[number % RPCSEC_WINDOW / 64];
}

static uint64_t bit_of(uint32_t number)
{
	return UINT64_C(1) << number % 64;
}

static void advance(struct rpcsec_window *window, uint32_t to)
{
	if (to - window->highest >= RPCSEC_WINDOW)
		memset(window->seen, 0, sizeof(window->seen));
	else
		for (uint32_t number = to; number > window->highest; number--)
			*word_of(window, number) &= ~bit_of(number);
	window->highest = to;
}

enum rpcsec_novelty rpcsec_window_admit(struct rpcsec_window *window, uint32_t number)
{
	if (number > window->highest)
		advance(window, number);
	else if (window->highest - number >= RPCSEC_WINDOW)
		return RPCSEC_TOO_OLD;
	else if (*word_of(window, number) & bit_of(number))
		return RPCSEC_SEEN;
	*word_of(window, number) |= bit_of(number);
	return RPCSEC_NEW;
}
