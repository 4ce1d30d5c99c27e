/* For commands that print as things happen, until their caller goes away. */
#pragma once

#include "daemon/control/control.h"
#include "rpc/util/feed.h"

/*
 * Follows @feed, having told the caller "following @what". The follower's take() calls
 * command_emit(). The caller also hears how many records it has been too slow for.
 */
bool command_follow(struct command *command, struct feed *feed, struct feed_follower *follower,
		    const char *what);

/* Sends one item: @result, which this takes, for --json, and otherwise the line @text. */
void command_emit(struct command *command, json_t *result, const char *text);
