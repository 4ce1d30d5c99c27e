/* The machine as the wire suite's daemon sees it; harness.h tells what is in it. */
#pragma once

/* Gives this process its own mounts, /run and /etc, and the addresses that clients call from. */
void world_enter(void);

/* Opens the gates and unmounts what mount_here() has mounted. */
void world_reset(void);
